"""The providing side: the operations of Petals' versions 2 and 3, on one folder."""

import errno
import io
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO, TypeVar

from sidings.api import (
    Attachment,
    BadXml,
    Context,
    Exchange,
    Message,
    Pattern,
    Provider,
    Rejected,
    Step,
    local_name,
    namespace_of,
    parse_xml,
    serialize,
    suggestion,
)
from sidings_components.filetransfer.disk import cause
from sidings_components.filetransfer.fetching import Fetcher, LocalFetcher
from sidings_components.filetransfer.messages import media_type_of, read_content
from sidings_components.filetransfer.remote.fetching import RemoteFetcher
from sidings_components.filetransfer.remote.opening import folder_to_copy_from
from sidings_components.filetransfer.remote.writing import RemoteWriter
from sidings_components.filetransfer.requests import Request, element, filenames, references
from sidings_components.filetransfer.scan import File, folder_is_down
from sidings_components.filetransfer.settings import NAMESPACE, FolderSettings
from sidings_components.filetransfer.writing import LocalWriter, Outgoing, Writer
from sidings_kit.folders import RemoteFolder
from sidings_kit.folders.names import shown, tagged
from sidings_kit.folders.parts import fill
from sidings_kit.wsdl.xop import XOP_INCLUDE

T = TypeVar("T")

MOST_FETCHED = 1000
_FAULT_OF_THE_FILE = (errno.EEXIST, errno.EISDIR, errno.ENAMETOOLONG, errno.EINVAL, errno.EILSEQ, errno.EFBIG)


class FolderProvider(Provider[FolderSettings]):
    def __init__(self, settings: FolderSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.strict_order = settings.if_exists == "replace"
        self._namespace = settings.declared.namespace or NAMESPACE
        self._read_folder = settings.read_directory or settings.folder
        self._write_folder = settings.write_directory or settings.folder
        self._read_remote = self._remote(self._read_folder)
        self._write_remote = self._remote(self._write_folder) if isinstance(self._write_folder, str) else None
        self._operations: dict[str, Callable[[Request, Step], Message]] = {}
        if self._write_folder:
            self._operations |= {"write": self._write, "put": self._put, "mput": self._mput}
        if self._read_folder:
            self._operations |= {
                "get": self._get,
                "getAsAttachment": self._get_as_attachment,
                "mget": self._mget,
                "getFile": self._get_file,
                "getFiles": self._get_files,
                "dir": self._dir,
                "checkFile": self._check_file,
                "del": self._del,
            }

    def open(self) -> None:
        settings, context = self.settings, self.context
        self._fetcher: Fetcher
        self._writer: Writer
        if self._read_remote:
            self._fetcher = RemoteFetcher(self._read_remote, settings, context)
        elif self._read_folder:
            self._fetcher = LocalFetcher(Path(self._read_folder), settings, context)
        if self._write_remote:
            self._writer = RemoteWriter(self._write_remote, settings.if_exists)
        elif self._write_folder:
            self._writer = LocalWriter(Path(self._write_folder), settings.if_exists)

    def close(self) -> None:
        for remote in (self._read_remote, self._write_remote):
            if remote:
                remote.close()

    def _remote(self, folder: Path | str | None) -> RemoteFolder | None:
        return folder_to_copy_from(self.settings, folder, self.context.timeout)

    def handle(self, exchange: Exchange, step: Step) -> None:
        name = exchange.operation or self._implied_operation(exchange.message)
        if name not in self._operations:
            raise Rejected(
                f'{self.context.address} has no operation "{name}".{suggestion(name, self._operations)} '
                f"It has: {', '.join(self._operations)}."
            )
        step.reply(self._operations[name](Request(exchange, self._namespace), step))

    def _implied_operation(self, message: Message) -> str:
        """Only our own namespace makes a request of a document, or any `<del>` that came by would delete files."""
        try:
            is_ours = namespace_of(message.xml) == self._namespace
        except BadXml:
            return "write"
        return local_name(message.xml) if is_ours and local_name(message.xml) in self._operations else "write"

    def _write(self, request: Request, step: Step) -> Message:
        message, mode = request.message, self.settings.copy_mode
        if not (self.settings.is_petals or self.settings.filename) and (given := _name_for_content(message)):
            request.check_names([given])
        files = self._attached(request) if mode != "content-only" else []
        is_whole = files and (self.settings.names_by_property or _only_lists_attachments(message))
        if mode != "attachments-only" and not is_whole:
            files.append(self._content(request, message.content))
        if not files:
            request.fail("The message has no attachment, and copy-mode is attachments-only.")
        return request.answer("writeResponse", self._store(request, files, step))

    def _put(self, request: Request, step: Step) -> Message:
        return request.answer("putResponse", self._store(request, [self._content(request, request.put_body())], step))

    def _mput(self, request: Request, step: Step) -> Message:
        files = self._attached(request)
        listed = len(request.message.xml.findall(f".//{XOP_INCLUDE}")) if request.message.content else 0
        if len(files) < max(listed, 1):
            request.fail(f"mput needs {max(listed, 1)} attachment(s), and {len(files)} came.", "missingElementFault")
        return request.answer("mputResponse", self._store(request, files, step))

    def _get(self, request: Request, step: Step) -> Message:
        [content] = self._fetch(request, "filename", _as_xml, step, most=1)
        return request.answer("getResponse", serialize(parse_xml(content)).decode())

    def _get_file(self, request: Request, step: Step) -> Message:
        [content] = self._fetch(request, "filepattern", _as_xml, step, most=1)
        return Message(content)

    def _get_as_attachment(self, request: Request, step: Step) -> Message:
        files = self._fetch(request, "filename", self._as_attachment, step, most=1)
        return request.answer("getAsAttachmentResponse", element("attachment", references(files)), files)

    def _mget(self, request: Request, step: Step) -> Message:
        files = self._fetch(request, "filename", self._as_attachment, step, most=MOST_FETCHED)
        return request.answer("mgetResponse", element("attachments", references(files)), files)

    def _get_files(self, request: Request, step: Step) -> Message:
        files = self._fetch(request, "filepattern", self._as_attachment, step, most=MOST_FETCHED)
        return request.answer("getFilesResponse", filenames([file.name for file in files]), files)

    def _dir(self, request: Request, step: Step) -> Message:
        return request.answer("dirResponse", filenames(sorted(file.name for file in self._fetcher.find([]))))

    def _check_file(self, request: Request, step: Step) -> Message:
        pattern = request.patterns("filename")[:1]
        exists = "true" if self._fetcher.find(pattern) else "false"
        return request.answer("checkFileResponse", filenames(pattern) + element("exist", exists))

    def _del(self, request: Request, step: Step) -> Message:
        try:
            names = self._fetcher.delete(request.patterns("filename"))
        except OSError as error:
            request.fail(f"{shown(Path(error.filename or '').name)} cannot be deleted: {cause(error)}.")
        step.note(f"Deleted {_some(names)}.")
        return request.answer("delResponse", filenames(names))

    def _content(self, request: Request, content: bytes) -> Outgoing:
        message, exchange_id = request.message, request.exchange.id
        if self.settings.is_petals:
            name = tagged(self.settings.filename or "content.xml", exchange_id)
        elif self.settings.filename:
            return self._named(request, partial(io.BytesIO, content))
        elif given := _name_for_content(message):
            name = given
        else:
            name = exchange_id + (".json" if message.is_json else ".xml" if "xml" in message.media_type else "")
        return Outgoing(name, partial(io.BytesIO, content))

    def _attached(self, request: Request) -> list[Outgoing]:
        attachments = request.message.attachments
        if not self.settings.names_by_property:
            return [Outgoing(each.name, each.open) for each in attachments]
        if len(attachments) > 1:
            request.fail(f"{self.settings.filename} names one file, and {len(attachments)} are attached.")
        return [self._named(request, each.open) for each in attachments]

    def _named(self, request: Request, source: Callable[[], BinaryIO]) -> Outgoing:
        try:
            path = fill(self.settings.filename, request.message.properties | {"id": request.exchange.id})
        except Rejected as error:
            request.fail(str(error))
        *subfolders, name = path.split("/")
        return Outgoing(name, source, tuple(subfolders))

    def _store(self, request: Request, files: Sequence[Outgoing], step: Step) -> str:
        """Writes the files, and returns the names that they got, as markup."""
        folder, exchange_id = self._writer.location, request.exchange.id
        request.check_names([name for file in files for name in (*file.subfolders, file.name)])
        # A name with the id in it can only be this exchange's. For any other, the store tells a rerun from a namesake.
        is_rerun = all(exchange_id in file.name for file in files) or not self.context.remember(f"write:{exchange_id}")
        names: list[str] = []
        try:
            for file in files:
                tag = f"{exchange_id}-{len(names)}" if names else exchange_id
                name = self._writer.write(file, tag=tag, is_rerun=is_rerun, progress=step.progress)
                names.append("/".join([*file.subfolders, name]))
        except OSError as error:
            if error.errno in _FAULT_OF_THE_FILE:
                request.fail(f"{files[len(names)].name} cannot be written in {shown(folder)}: {cause(error)}.")
            raise folder_is_down(folder, error, "written") from None
        step.note(f"Wrote {_some(names)}.")
        return filenames(names)

    def _fetch(
        self, request: Request, child_name: str, read: Callable[[File, BinaryIO], T], step: Step, *, most: int
    ) -> list[T]:
        if request.exchange.pattern not in (Pattern.IN_OUT, Pattern.IN_OPTIONAL_OUT):
            raise Rejected(f"Fetching needs InOut: with {request.exchange.pattern}, the file would go to nobody.")
        patterns = request.patterns(child_name)
        try:
            results = self._fetcher.fetch(patterns, read, most=most)
        except OSError as error:
            request.fail(f"{_some(patterns)} cannot be read and archived: {cause(error)}.")
        except Rejected as error:
            request.fail(str(error))
        if most == 1 and not results:
            request.fail(f"No finished file matches {_some(patterns)}.")
        step.note(f"Fetched {len(results):,} of {_some(patterns)}.")
        return results

    def _as_attachment(self, file: File, stream: BinaryIO) -> Attachment:
        return self.context.attach(shown(file.name), stream, media_type_of(file.name))


def _as_xml(file: File, stream: BinaryIO) -> bytes:
    try:
        content = read_content(stream, file.size)
        parse_xml(content)
    except Rejected as error:
        raise Rejected(f"{shown(file.name)}: {str(error).rstrip('.')}. Fetch it as an attachment.") from None
    return content


def _name_for_content(message: Message) -> str:
    """`File/Name`, unless that is the name of an attachment."""
    name = str(message.environment.get("File/Name", ""))
    return "" if any(each.name == name for each in message.attachments) else name


def _only_lists_attachments(message: Message) -> bool:
    """True of what our own source sends with a file, so that folder to folder copies the file alone."""
    return not message.content or message.content.startswith(f'<attachments xmlns="{NAMESPACE}">'.encode())


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
    return shown(", ".join(names[:3]) or "nothing") + more
