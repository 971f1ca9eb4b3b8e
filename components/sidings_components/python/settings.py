"""What a unit of the `python` component may say."""

from sidings.api import Settings, setting
from sidings_kit.units.functions import FunctionName


class Parameter(Settings):
    """A keyword argument for the unit's functions."""

    name: str = setting("The argument's name. A hyphen in it stands for an underscore.")
    value: str = setting("Its value, converted to the type that the argument is annotated with.", default="", text=True)

    @property
    def keyword(self) -> str:
        return self.name.replace("-", "_")


class FunctionSettings(Settings):
    """Runs a function from the unit's own files on each exchange."""

    function: FunctionName = setting("`module:function`, called as `function(exchange, step)`.")
    on_timer: FunctionName | None = setting(
        "Called as `function(name, step)` when a timer from `step.set_timer` is due. Needs `stateful`.", default=None
    )
    on_answer: FunctionName | None = setting(
        "Called as `function(answer, message, step)` with the outcome of `step.ask`.", default=None
    )
    stateful: bool = setting("Gives the functions `step.state` and timers, and runs one step at a time.", default=False)
    parameter: tuple[Parameter, ...] = setting("A keyword argument for each function that takes it.", default=())

    def __post_init__(self) -> None:
        if self.on_timer and not self.stateful:
            raise self.error("on_timer", '"on-timer" needs <stateful>true</stateful>.')
        seen = set()
        for each in self.parameter:
            if each.keyword in seen:
                raise each.error("name", f'the parameter "{each.name}" is given twice.')
            seen.add(each.keyword)
