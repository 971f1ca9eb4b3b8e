"""What a unit can set."""

from datetime import timedelta
from pathlib import Path
from typing import Literal

from sidings.api import Secret, Settings, setting
from sidings_kit.folders import FolderUrl
from sidings_kit.folders.names import is_plain
from sidings_kit.folders.parts import PART

NAMESPACE = "urn:sidings:filetransfer"
_PETALS = "http://petals.ow2.org/components/filetransfer/"


class ArchiveSettings(Settings):
    """What becomes of files once they are taken, and how a remote folder is reached."""

    backup_directory: Path | str | None = setting(
        "Where files go once they are taken: a local folder, or the URL of one on the watched server. "
        "Nothing in it is ever replaced or deleted. "
        "Unset, they go to archive/ in the node's home.",
        default=None,
    )
    archive_days: int = setting(
        "How many days the archive in the node's home keeps a file. 0 keeps it for ever.", default=30
    )
    leave_in_place: bool = setting(
        "Only reads the folder. A watched file is taken again only when it changes.", default=False
    )
    user: str = setting("For a remote folder, in place of the URL's. For S3, the access key.", default="")
    password: Secret | None = setting("In place of the URL's. For S3, the secret key.", default=None)
    private_key: Path | None = setting("For SFTP, the file of the user's private key.", default=None)
    passphrase: Secret | None = setting("That of the private key.", default=None)
    known_hosts: Path | None = setting(
        "For SFTP, the file of trusted host keys. Unset, ~/.ssh/known_hosts.", default=None
    )
    ca: Path | None = setting(
        "For FTPS and S3, the authorities to trust in place of the usual ones.", default=None, unset_in_cases=True
    )
    endpoint_url: str = setting("For S3, the address of a server other than Amazon's.", default="")
    region: str = setting("For S3, the bucket's region.", default="")

    @property
    def local_backup(self) -> Path | None:
        return self.backup_directory if isinstance(self.backup_directory, Path) else None

    @property
    def remote_backup(self) -> FolderUrl | None:
        return self.url("backup_directory") if isinstance(self.backup_directory, str) else None

    def url(self, field_name: str) -> FolderUrl:
        try:
            return FolderUrl.parse(getattr(self, field_name))
        except ValueError as error:
            raise self.error(field_name, f"{field_name.replace('_', '-')} is not a usable URL. {error}") from None

    @property
    def is_petals(self) -> bool:
        return self.declared.namespace.startswith(_PETALS)

    @property
    def is_version_2(self) -> bool:
        return self.declared.namespace.startswith(_PETALS + "version-2")

    def check_archive(self, folder: Path | str | None) -> None:
        if self.archive_days < 0:
            raise self.error("archive_days", "archive-days cannot be negative. Write 0 to keep files for ever.")
        if self.backup_directory and "archive_days" in self.declared.lines:
            raise self.error("archive_days", "nothing is ever deleted from a backup-directory. Remove archive-days.")
        if backup := self.remote_backup:
            if not isinstance(folder, str) or self.url("folder").server != backup.server:
                raise self.error("backup_directory", "backup-directory may be a URL only on the server of folder.")
            if self.leave_in_place:
                raise self.error(
                    "backup_directory", "with leave-in-place, nothing is moved on the server. Name a path."
                )
            is_same = self.url("folder").path == backup.path
        else:
            local = self.local_backup
            is_same = isinstance(folder, Path) and local is not None and folder.resolve() == local.resolve()
        if is_same:
            raise self.error(
                "backup_directory",
                "backup-directory is the folder that is read, so each file would be taken again. Name another one.",
            )


class SourceSettings(ArchiveSettings):
    """Watches a folder, and sends each file once it is whole."""

    java_tuning = ("processor-pool-size", "processor-pool-timeout")

    folder: Path | str = setting(
        "The folder to watch: a path, or a URL of sftp, ftp, ftps, smb or s3. It is never created.",
        aka=("read-directory",),
        existing_folder=True,
    )
    filename: tuple[str, ...] = setting(
        "Which names to take, with * and ?, in upper or lower case. A {part} becomes a property. Unset, all.",
        default=(),
        aka=("file-pattern",),
    )
    subfolders: bool = setting("Also takes files from the folders below, at any depth.", default=False)
    origin: str = setting(
        "Whom the files are from; it may use the {part}s of filename. "
        "Unset, the name of their first subfolder, or else of the node.",
        default="",
    )
    quiet_time: timedelta = setting("How long a file must stay unchanged.", default=timedelta(seconds=2))
    marker: str = setting("An ending such as .done: a.csv is then taken only when a.csv.done is there.", default="")
    report_after: timedelta = setting(
        "How long a file or a marker may wait for the other before `sidings status` reports it.", default=timedelta(0)
    )
    polling_period: timedelta = setting("The longest time between scans.", default=timedelta(seconds=1), unit="ms")
    events: bool = setting("Scans early when the system reports a new file.", default=True)
    transfer_mode: Literal["attachment", "content", "bytes"] | None = setting(
        "Whether the file is attached, is the content and must be XML, or is the content whatever it holds. "
        "Unset, attachment (content in Petals' version 2).",
        default=None,
    )
    base_message: str = setting(
        "The XML to send, with $attachment or $content where the file goes. It wins over transfer-mode.", default=""
    )

    def __post_init__(self) -> None:
        self.check_archive(self.folder)
        if self.polling_period <= timedelta(0):
            raise self.error("polling_period", "polling-period must be more than 0. The default is 1000 (ms).")
        if any("/" in pattern for pattern in self.filename):
            raise self.error("filename", "a pattern is for names, not paths. To read subfolders, set subfolders.")
        if not is_plain("a" + self.marker) or {"*", "?"} & set(self.marker):
            raise self.error("marker", f'"{self.marker}" is not the ending of a name. Write one such as .done')
        for pattern in self.filename or ["*"]:
            self._check_parts(pattern)

    def _check_parts(self, pattern: str) -> None:
        parts = PART.findall(pattern)
        if len(set(parts)) < len(parts):
            raise self.error("filename", f"{pattern} has a part twice. Give each part a name of its own.")
        if parts and "}{" in pattern:
            raise self.error("filename", f"{pattern} has nothing between two parts, so nothing says where one ends.")
        for part in PART.findall(self.origin):
            if part not in parts:
                raise self.error("origin", f'origin uses {{{part}}}, and the filename "{pattern}" has no such part.')


class FolderSettings(ArchiveSettings):
    """Writes messages into a folder, and fetches, lists and deletes its files."""

    folder: Path | str | None = setting(
        "The folder to write and read: a path, or a URL of sftp, ftp, ftps, smb or s3. It is never created.",
        default=None,
        existing_folder=True,
    )
    write_directory: Path | None = setting("In place of folder, for writing only.", default=None, existing_folder=True)
    read_directory: Path | None = setting(
        "In place of folder, for fetching and listing only.", default=None, existing_folder=True
    )
    filename: str = setting(
        "The name under which content is written, perhaps in subfolders; {id} stands for the exchange's id. "
        "With a {property}, it names the message's one attachment if there is one, and nothing else is written. "
        "Unset, that of the file which the message came from, or else one made of the id.",
        default="",
        aka=("file-pattern",),
    )
    copy_mode: Literal["content-and-attachments", "content-only", "attachments-only"] = setting(
        "What the operation write writes.", default="content-and-attachments"
    )
    if_exists: Literal["keep-both", "replace", "fail"] = setting(
        "What to do when the name is taken. With keep-both, the new file has the exchange's id in its name.",
        default="keep-both",
    )

    def __post_init__(self) -> None:
        if not (self.folder or self.write_directory or self.read_directory):
            raise self.error("folder", 'the setting "folder" is missing. Name the folder to write and read.')
        if self.remote_backup:
            raise self.error("backup_directory", "fetched files are archived on this machine. Name a path.")
        self.check_archive(self.read_directory or self.folder)
        if self.filename and not all(map(is_plain, [self.filename] if self.is_petals else self.filename.split("/"))):
            raise self.error(
                "filename", f'"{self.filename}" is not a plain file name. It must be inside the folder, and not hidden.'
            )

    @property
    def names_by_property(self) -> bool:
        return not self.is_petals and any(name != "id" for name in PART.findall(self.filename))
