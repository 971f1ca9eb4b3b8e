"""One file of any format, packed or not, read against one table."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from itertools import groupby
from typing import TYPE_CHECKING, BinaryIO

from sidings_kit.records.batches import BadRow, Batch, ListBatch, Source
from sidings_kit.records.delimited.layout import LayoutFinder
from sidings_kit.records.encodings import WESTERN, shown_name
from sidings_kit.records.faults import Flaw, Unreadable
from sidings_kit.records.formats import format_of
from sidings_kit.records.member import Member
from sidings_kit.records.scanning import Content, SourceWriter
from sidings_kit.records.unpacking import Packing, packing_of
from sidings_kit.records.values.columns import Undecided

if TYPE_CHECKING:
    from sidings_kit.records.arrow import FastPath

ARROW_FROM_BYTES = 2 * 2**20
"""Below this size, importing pyarrow takes longer than it saves."""
MEMBER_LINES = 10**9
"""The lines of each file of a zip are so much higher than those of the one before. A fault has the true line."""


@dataclass(frozen=True)
class InputFile:
    name: str
    size: int
    sha256: str
    open: Callable[[], BinaryIO]
    origin: str = ""
    progress: Callable[[int], None] = lambda _offset: None


class FileReader:
    """Each pass starts from the top. What the columns have shown of their spelling is kept between passes."""

    def __init__(self, file: InputFile, finder: LayoutFinder, receipt: str) -> None:
        """Reads as far as the header. Raises `Unreadable`."""
        self._rules = rules = finder.matcher.rules
        limit = rules.most_unpacked(file.size)
        self._packing = packing_of(Content(file.name, file.size, file.open, file.progress, limit), rules)
        self._members: list[Member] = []
        fills = {"file-name": file.name, "origin": file.origin, "receipt": receipt}
        self.is_compressed = type(self._packing) is not Packing
        """If so, it may hold far more than its size tells."""
        first: Member | None = None
        for content in self._packing.members():
            self.rest()
            with self._naming(content):
                its_format = format_of(content, rules)
                self.is_compressed |= its_format.is_binary
                scanner = its_format.scanner(content, finder)
                try:
                    self._members.append(member := Member(scanner, fills, first.cells if first else None))
                except Unreadable as unreadable:
                    unreadable.encoding = scanner.encoding
                    raise
            first = first or (member if member.cells.readers else None)
        first = first or self._members[0]
        self.cells, self.names, self.encoding = first.cells, first.scanner.names, first.scanner.encoding
        self.header_lines = sum(each.scanner.header_lines for each in self._members)

    @property
    def skipped(self) -> int:
        """After a pass: how many lines were neither a header nor rows."""
        return sum(each.skipped for each in self._members)

    @property
    def has_line_end(self) -> bool:
        """After a pass: False if the file ends inside its last row's line."""
        return all(each.scanner.has_line_end for each in self._members)

    @property
    def detected_encoding(self) -> str:
        """Its name, unless it is Unicode or a setting gave it."""
        is_western = any(each.scanner.encoding == WESTERN for each in self._members)
        return shown_name(WESTERN) if is_western and not self._rules.encoding else ""

    def notices(self) -> list[str]:
        found = (notice for each in self._members for notice in (*each.scanner.notices, *each.cells.notices()))
        return list(dict.fromkeys(found))

    def batches(
        self, reject: Callable[[BadRow], None], *, fast: bool = True, with_lines: bool = False
    ) -> Generator[Batch]:
        """One for each block, if only an empty one. Raises `Unreadable`, or `Undecided`, which needs `settle`.

        With `with_lines`, each has a last column with its rows' lines. Without `fast`, each is a `ListBatch`.
        """
        for number, member in enumerate(self._members):
            offset = number * MEMBER_LINES
            self.rest(but=member)
            fast_path = _fast_path(member, offset if with_lines else None) if fast else None
            batches = member.batches(partial(self._reject, reject, number), fast_path)
            with self._naming(member.scanner.content), closing(batches):
                for batch in batches:
                    yield _numbered(batch, offset, with_lines) if isinstance(batch, ListBatch) else batch

    def settle(self, doubt: Undecided) -> None:
        """Reads on until the column shows its spelling."""
        member = next(each for each in self._members if doubt.reader in each.cells.columns)
        with self._naming(member.scanner.content):
            member.settle(doubt)

    def sign_of_cut(self) -> str:
        """After a pass that found no line end: what is odd about the last value, if anything."""
        return next(filter(None, (each.sign_of_cut() for each in self._members if not each.scanner.has_line_end)), "")

    def sources(self, lines: Iterable[int]) -> Iterator[Source]:
        """The rows of these lines, which rise, as they came."""
        for number, wanted in groupby(lines, lambda line: line // MEMBER_LINES):
            self.rest(but=self._members[number])
            for source in self._members[number].scanner.sources_at(line % MEMBER_LINES for line in wanted):
                yield source._replace(line=source.line + number * MEMBER_LINES)

    def bad_row(self, source: Source, cause: str) -> BadRow:
        """For a fault that is found in a row after it was read."""
        number, line = divmod(source.line, MEMBER_LINES)
        member = self._members[number]
        flaws = member.located(source._replace(line=line), [Flaw(line, "", cause)])
        return BadRow(source, self._named(member.scanner.content, flaws))

    def rejects_writer(self, stream: BinaryIO) -> RejectsWriter:
        return RejectsWriter(stream, self._packing, self._members)

    def rest(self, *, but: Member | None = None) -> None:
        """Gives up what it holds in memory, until it reads on."""
        for each in self._members:
            if each is not but:
                each.scanner.rest()

    def _reject(self, reject: Callable[[BadRow], None], number: int, bad: BadRow) -> None:
        source = bad.source._replace(line=bad.source.line + number * MEMBER_LINES) if number else bad.source
        reject(BadRow(source, self._named(self._members[number].scanner.content, bad.flaws)))

    def _named(self, content: Content, flaws: Sequence[Flaw]) -> Sequence[Flaw]:
        return [each._replace(member=content.name) for each in flaws] if self._packing.names_members else flaws

    @contextmanager
    def _naming(self, content: Content) -> Iterator[None]:
        try:
            yield
        except Unreadable as unreadable:
            unreadable.flaws = tuple(self._named(content, unreadable.flaws))
            raise


class RejectsWriter:
    """Writes rows as they came, in the format and the packing of their file, so that they can be sent again."""

    def __init__(self, stream: BinaryIO, packing: Packing, members: Sequence[Member]) -> None:
        self._members = members
        self._of_file, self._of_member = ExitStack(), ExitStack()
        self._open_member = packing.packer(stream, self._of_file)
        self._writing: tuple[Member, SourceWriter] | None = None

    def write(self, source: Source) -> None:
        """In the order of their lines."""
        member = self._members[source.line // MEMBER_LINES]
        if not self._writing or self._writing[0] is not member:
            self._end_member()
            stream = self._of_member.enter_context(self._open_member(member.scanner.content.name))
            self._writing, self._totals = (member, member.scanner.source_writer(stream)), member.new_totals()
        self._writing[1].write(source)
        member.count(source, self._totals)

    def close(self) -> None:
        """After the pass. The stream stays open."""
        self._end_member()
        self._of_file.close()

    def abandon(self) -> None:
        """In place of `close`, or after it, for a file that is not kept."""
        with suppress(OSError):
            self.close()

    def _end_member(self) -> None:
        writing, self._writing = self._writing, None
        with self._of_member:
            if writing:
                member, writer = writing
                writer.close(member.trailer_for(self._totals))


def _fast_path(member: Member, lines_from: int | None) -> FastPath | None:
    if member.scanner.size < ARROW_FROM_BYTES or not member.cells.readers or find_spec("pyarrow") is None:
        return None
    from sidings_kit.records.arrow import FastPath

    return FastPath(member.cells, lines_from)


def _numbered(batch: ListBatch, offset: int, with_lines: bool) -> ListBatch:
    sources = [each._replace(line=each.line + offset) for each in batch.sources] if offset else batch.sources
    return ListBatch([*batch.columns, [str(each.line) for each in sources]] if with_lines else batch.columns, sources)
