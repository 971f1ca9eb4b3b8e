"""What a format's reader gives: batches of cells with their positions."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from shutil import copyfileobj
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, Protocol

from sidings_kit.records.batches import BadRow, Batch, Source
from sidings_kit.records.faults import Flaw, Unreadable
from sidings_kit.records.values.columns import Column

if TYPE_CHECKING:
    from sidings_kit.records.arrow import FastPath
    from sidings_kit.records.delimited.layout import LayoutFinder

BATCH_ROWS = 4096
BATCH_CHARACTERS = 2**20


@dataclass(frozen=True)
class Content:
    """A file, or one that was unpacked from it."""

    name: str
    size: int
    open: Callable[[], BinaryIO]
    progress: Callable[[int], None]
    """To be called with the offset, as reading goes on."""
    unpacked_limit: int

    @contextmanager
    def open_seekable(self) -> Iterator[BinaryIO]:
        with self.open() as stream:
            if stream.seekable():
                yield stream
                return
            with TemporaryFile() as copy:
                copyfileobj(stream, copy)
                copy.seek(0)
                yield copy


class Rows(NamedTuple):
    """Rows whose cells are yet to be checked. Each has a cell for each of the scanner's names."""

    sources: list[Source]
    bad: list[BadRow]
    ending: Unreadable | None = None
    """Why the file cannot be read beyond these rows."""


class Checked(NamedTuple):
    """Rows that the fast path took."""

    batch: Batch
    last_cells: Sequence[str] = ()


class SourceWriter(Protocol):
    """Writes rows as they came, as a file that reads by the same rules."""

    def write(self, source: Source) -> None: ...

    def close(self, trailer: str) -> None:
        """`trailer` is empty unless the rules ask for one."""


class Scanner:
    """Reads one file of one format, any number of times."""

    names: Sequence[str] = ()
    """Of each field."""
    columns: Sequence[Column | None] = ()
    """What the matcher made of the names."""
    header_lines = 0
    encoding = "utf-8"
    is_typed = False
    """Text is just what it says, and any other value comes as one of the classes in `values.typed`."""
    may_end_in_total = False
    may_have_trailer = False
    notices: Sequence[str] = ()
    skipped = 0
    """After a pass: how many lines were neither the header nor rows."""
    has_line_end = True
    """After a pass: False if the file ends inside its last row's line."""
    trailer: Source | None = None
    """After a pass: the last line, if the setting trailer matches it."""

    def __init__(self, content: Content, finder: LayoutFinder) -> None:
        """Reads as far as is needed to set `names` and `columns`. Raises `Unreadable`."""
        self.content = content
        self.size = content.size
        """By which it is judged whether the fast path is worth its import."""
        self.matcher = finder.matcher
        self.rules = finder.matcher.rules

    def scan(self, fast: FastPath | None) -> Generator[Rows | Checked]:
        """One pass from the top. The rows' lines rise."""
        raise NotImplementedError

    def sources_at(self, lines: Iterable[int]) -> Generator[Source]:
        """After a pass: the rows of these lines, which rise. They may be bad ones."""
        with closing(self.scan(None)) as scanned:
            blocks = (each for each in scanned if isinstance(each, Rows))
            sources = (each for rows in blocks for each in sorted([*rows.sources, *(bad.source for bad in rows.bad)]))
            for line in lines:
                yield next(each for each in sources if each.line == line)

    def rest(self) -> None:
        """Gives up what it holds in memory, while other files of a zip are read."""

    def located(self, flaw: Flaw, source: Source) -> Flaw:
        """With all that the format can say of where in that row it is."""
        return flaw

    def source_writer(self, stream: BinaryIO) -> SourceWriter:
        raise NotImplementedError


class TextWriter:
    """A `SourceWriter` for formats whose rows are text."""

    def __init__(self, stream: BinaryIO, encoding: str, head: str, between: str = "", foot: str = "") -> None:
        self._stream, self._encoding = stream, encoding
        self._before, self._between, self._foot = head, between, foot

    def write(self, source: Source) -> None:
        line_end = "" if source.text.endswith(("\n", "\r")) else "\n"
        self._stream.write((self._before + source.text + line_end).encode(self._encoding))
        self._before = self._between

    def close(self, trailer: str) -> None:
        self._stream.write((self._foot + (trailer and f"{trailer}\n")).encode(self._encoding))
