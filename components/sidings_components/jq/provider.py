"""Runs a jq program on each message."""

from sidings.api import (
    JSON,
    Context,
    DescriptorError,
    Exchange,
    Pattern,
    Problem,
    Provider,
    Rejected,
    Settings,
    Step,
    UnitFile,
    setting,
)
from sidings_components.jq.program import BadProgram, Program


class JqSettings(Settings):
    """Reshapes each JSON message with a jq program. Each result becomes a message."""

    program: str = setting("The program, such as {order: .id, amount: .total}.", default="")
    file: UnitFile | None = setting("The path in the unit of a file that holds the program.", default=None)

    def __post_init__(self) -> None:
        if bool(self.program) == bool(self.file):
            raise self.error("program", 'give either a "program" or the "file" that holds it.')


class Reshaper(Provider[JqSettings]):
    def __init__(self, settings: JqSettings, context: Context) -> None:
        super().__init__(settings, context)
        file = settings.file
        try:
            self._program = Program(file.path.read_text("utf-8-sig") if file else settings.program)
        except UnicodeDecodeError:
            raise settings.error("file", "the file is not UTF-8. Save it so.") from None
        except BadProgram as error:
            if file:
                raise DescriptorError(Problem(file.name, error.line, str(error))) from None
            raise settings.error("program", f"line {error.line} of the program: {error}") from None

    def handle(self, exchange: Exchange, step: Step) -> None:
        results = self._program.run(exchange.message)
        fewest = {Pattern.IN_OUT: 1, Pattern.IN_OPTIONAL_OUT: 0}.get(exchange.pattern)
        if fewest is not None and not fewest <= len(results) <= 1:
            raise Rejected(
                f"The jq program gave {len(results):,} results, and the caller waits for one. "
                "Put the program in [ ] to make a list of them."
            )
        if len(results) != 1:
            step.note(f"{len(results):,} results")
        for content in results:
            step.respond(exchange.message.with_content(content, JSON))
