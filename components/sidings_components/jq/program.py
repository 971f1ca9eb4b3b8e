"""A jq program that sees its message and nothing else."""

import re

import jq

from sidings.api import CONTENT_LIMIT, Message, Rejected
from sidings_components.jq.numbers import Numbers

RESULT_LIMIT = 100_000
TOTAL_LIMIT = 256 * 2**20

# One line, before the program. In brackets, a program cannot import or include. The library would end at halt_error
# without a word, and would turn each number of a result into a float, so results leave jq as text.
_BEFORE = (
    'def env: error("a program cannot read the environment"); def modulemeta: error("a program cannot read files"); '
    "def halt_error: error; def halt_error(_): error; "
    ". as [$__body, $Properties, $LocalEnvironment] | {} as $ENV | $__body | (\n"
)
_AFTER = '\n) | if any(.. | numbers; isnan) then error("a result is not a number (NaN)") else tojson end'
_COMPILE_ERROR = re.compile(r"jq: error: (.*?)(?: at <top-level>, line (\d+).*)?$", re.MULTILINE)


class BadProgram(ValueError):
    def __init__(self, cause: str, line: int) -> None:
        super().__init__(cause)
        self.line = line


class Program:
    """Threads may share one."""

    def __init__(self, text: str) -> None:
        self._text = text
        try:
            self._compiled = jq.compile(_BEFORE + text + _AFTER)
        except ValueError as error:
            found = _COMPILE_ERROR.search(str(error))
            cause, line = (found[1], int(found[2] or 2) - 1) if found else (str(error), 1)
            if line > (last := len(text.rstrip().splitlines())):
                cause, line = "it ends too early", last
            elif re.search("unexpected (import|include|module)", cause):
                cause = "a program cannot use modules. Put its functions in the program itself"
            raise BadProgram(f"not a jq program: {cause}.", line) from None

    def run(self, message: Message) -> list[bytes]:
        """The results, as JSON. Raises `Rejected`."""
        body = message.json if message.content else None
        results: list[bytes] = []
        size = 0
        try:
            given = message.with_json([body, message.properties, message.environment]).content.decode()
            numbers = Numbers(given, self._text)
            for text in self._compiled.input_text(given):
                results.append(content := numbers.checked(text).encode())
                size += len(content)
                if len(content) > CONTENT_LIMIT or len(results) > RESULT_LIMIT or size > TOTAL_LIMIT:
                    raise Rejected(
                        f"The jq program gave too much. The limits are {CONTENT_LIMIT // 2**20} MiB for a result, "
                        f"and {RESULT_LIMIT:,} results of {TOTAL_LIMIT // 2**20} MiB together."
                    )
        except UnicodeEncodeError:
            raise Rejected("Not usable as JSON: a text has half of a surrogate pair.") from None
        except ValueError as error:
            raise Rejected(f"The jq program failed: {str(error)[:2000]}") from None
        return results
