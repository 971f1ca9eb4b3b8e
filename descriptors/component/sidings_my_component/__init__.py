from sidings.api import Exchange, MessagePath, Provider, Settings, Step, hook, setting


class MyComponentSettings(Settings):
    """Writes the time into each message that passes."""

    path: MessagePath = setting("Where the time goes.", default="$Properties/stamped-at")


class MyComponentProvider(Provider[MyComponentSettings]):
    def handle(self, exchange: Exchange, step: Step) -> None:
        step.respond(self.settings.path.set(exchange.message, step.now.isoformat()))


@hook
def sidings_provider() -> type[MyComponentProvider]:
    return MyComponentProvider
