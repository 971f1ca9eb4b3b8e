"""Runs the units of Petals' FTP and SFTP components."""

from typing import Any

from sidings.api import Provider, hook


@hook
def sidings_provider() -> type[Provider[Any]]:
    from sidings_components.filetransfer.ftp.provider import FtpProvider

    return FtpProvider
