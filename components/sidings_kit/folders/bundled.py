"""The kinds of folder that come with Sidings. Each imports its library on first use."""

from sidings.api import import_extra
from sidings_kit.folders.connections import Connection, FolderKind, Login


def _sftp(login: Login) -> Connection:
    import_extra("paramiko", "sftp")
    from sidings_kit.folders.sftp import Sftp

    return Sftp(login)


def _ftp(login: Login) -> Connection:
    from sidings_kit.folders.ftp import Ftp

    return Ftp(login)


def _smb(login: Login) -> Connection:
    import_extra("smbclient", "smb")
    from sidings_kit.folders.smb import Smb

    return Smb(login)


def _s3(login: Login) -> Connection:
    import_extra("s3fs", "s3")
    from sidings_kit.folders.s3 import S3

    return S3(login)


KINDS = [
    FolderKind("sftp", _sftp),
    FolderKind("ftp", _ftp),
    FolderKind("ftps", _ftp),
    FolderKind("smb", _smb),
    FolderKind("s3", _s3),
]
