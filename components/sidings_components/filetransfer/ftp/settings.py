"""What a unit of Petals' FTP or SFTP component can set."""

from pathlib import Path
from typing import Literal

from sidings.api import Problem, Secret, Settings, setting


class FtpSettings(Settings):
    """Writes, fetches, lists and deletes files on a server. The namespace of the settings says whether by SFTP."""

    java_tuning = ("max-idle-time", "max-connection")

    server: str = setting("The host. Unset, each request must name one.", default="")
    port: int | None = setting("Unset, 21, or 22 for SFTP.", default=None)
    user: str = setting("Whom to log in as.", default="")
    password: Secret | None = setting("That user's password.", default=None)
    privatekey: Path | None = setting("For SFTP, the file of the user's private key.", default=None)
    passphrase: Secret | None = setting("That of the private key.", default=None)
    known_hosts: Path | None = setting("The file of trusted host keys. Unset, ~/.ssh/known_hosts.", default=None)
    folder: str = setting("The folder on the server. Without a leading /, it starts where the login does.", default="")
    filename: str = setting("The name for a put that gives none.", default="")
    overwrite: bool = setting("Replaces a file of the same name. Otherwise that is a fault.", default=False)
    delete_processed_files: bool = setting("Moves fetched files to the archive in the node's home.", default=False)
    allow_server: tuple[str, ...] = setting(
        "A server that a request may name in its connection: host for the usual port, host:port, or * for any.",
        default=(),
    )
    transfer_type: Literal["auto", "ascii", "binary"] = setting("Files always keep their bytes.", default="auto")
    connection_mode: Literal["active", "passive"] = setting("It is always passive.", default="passive")
    encoding: str = setting("Names and the text of a put are always UTF-8.", default="UTF-8")

    @property
    def scheme(self) -> str:
        return "sftp" if "/sftp/" in self.declared.namespace else "ftp"

    @property
    def fault_of_a_bad_request(self) -> str:
        return "configurationFault" if self.scheme == "sftp" else "missingElementFault"

    def __post_init__(self) -> None:
        if not (self.server or self.allow_server):
            raise self.error("server", "no server is named. Set server, or allow-server to let requests name theirs.")

    def notices(self) -> list[Problem]:
        unmet = {
            "transfer_type": self.transfer_type == "ascii" and "files keep their bytes: line ends are not changed.",
            "connection_mode": self.connection_mode == "active" and "connections are passive, never active.",
            "encoding": self.encoding.upper() not in ("UTF-8", "UTF8") and "names and text are sent as UTF-8.",
        }
        return [self.problem(name, text, notice=True) for name, text in unmet.items() if text]
