"""Takes attachments from a mailbox, and sends mail."""

from typing import Any

from sidings.api import Consumer, Provider, hook


@hook
def sidings_consumer() -> type[Consumer[Any]]:
    from sidings_components.mail.source import MailSource

    return MailSource


@hook
def sidings_provider() -> type[Provider[Any]]:
    from sidings_components.mail.provider import Mailer

    return Mailer
