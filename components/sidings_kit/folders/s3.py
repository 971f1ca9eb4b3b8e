"""s3://, by s3fs. A folder is a prefix of keys, so it is there whenever its bucket is."""

import errno
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

import s3fs

from sidings.api import Outage
from sidings_kit.folders.connections import Connection, Entry, Login

_PART = 2**23
_ABOUT_ONE_OBJECT = (
    "404",
    "403",
    "NoSuchKey",
    "AccessDenied",
    "PreconditionFailed",
    "InvalidObjectState",
    "InvalidRange",
)


class S3(Connection):
    renames = False

    def __init__(self, login: Login) -> None:
        super().__init__(login)
        if login.url.port:
            raise ValueError("Write s3://bucket/folder. For a server other than Amazon's, set endpoint-url.")
        if bool(login.url.user) != bool(login.url.password):
            raise ValueError("Give both the access key as user and the secret key as password, or neither.")

    def connect(self) -> None:
        login = self.login
        self._s3 = s3fs.S3FileSystem(
            key=login.url.user or None,
            secret=str(login.url.password) or None,
            endpoint_url=login.endpoint_url or None,
            client_kwargs={"region_name": login.region or None, "verify": login.ca and str(login.ca)},
            config_kwargs={
                "connect_timeout": login.timeout,
                "read_timeout": login.timeout,
                "retries": {"total_max_attempts": 1},
            },
            use_listings_cache=False,
            skip_instance_cache=True,
        )
        self._s3.retries = 1

    def close(self) -> None:
        """Each request has timeouts of its own, and s3fs closes a client that is no longer used."""

    def is_refusal(self, error: OSError) -> bool:
        return _code(error) in _ABOUT_ONE_OBJECT or error.errno == errno.EILSEQ

    def list(self, folder: PurePosixPath) -> Iterator[Entry]:
        prefix = f"{_key(folder)}/".lstrip("/")
        place: dict[str, str] = {}
        while True:
            page = self._call("list_objects_v2", Prefix=prefix, Delimiter="/", **place)
            for each in page.get("CommonPrefixes", ()):
                yield Entry(each["Prefix"][len(prefix) : -1] or "/", "folder")
            for each in page.get("Contents", ()):
                yield _entry(each["Key"][len(prefix) :], each["Size"], each)
            if not page.get("IsTruncated"):
                return
            place = {"ContinuationToken": page["NextContinuationToken"]}

    def look(self, file: PurePosixPath) -> Entry:
        about = self._call("head_object", Key=_key(file))
        return _entry(file.name, about["ContentLength"], about)

    def read(self, file: PurePosixPath, size: int) -> Iterator[bytes]:
        for start in range(0, size, _PART):
            yield self._s3.cat_file(self._path(file), start=start, end=min(start + _PART, size))

    def write(self, file: PurePosixPath, chunks: Iterable[bytes], *, replace: bool) -> None:
        stream = self._s3.open(self._path(file), "wb" if replace else "xb", block_size=_PART)
        try:
            for chunk in chunks:
                stream.write(chunk)
            stream.close()
        except BaseException as error:
            # Closing it, as the garbage collector would, publishes what was written so far.
            stream.closed = True
            with suppress(Exception):
                stream.discard()
            if isinstance(error, OSError) and _code(error) == "PreconditionFailed":
                raise FileExistsError(errno.EEXIST, "a file of that name exists") from error.__cause__
            raise

    def rename(self, old: PurePosixPath, new: PurePosixPath, *, replace: bool) -> None:
        seen = self.look(old)
        self._s3.cp_file(self._path(old), self._path(new))
        self.remove(old, seen)

    def remove(self, file: PurePosixPath, seen: Entry | None) -> None:
        try:
            self._call("delete_object", Key=_key(file), **({"IfMatch": seen.tag} if seen else {}))
        except OSError as error:
            if not (seen and _code(error) == "NotImplemented"):
                raise
            self.remove(file, None)

    def make_folder(self, folder: PurePosixPath) -> None:
        pass

    def _call(self, operation: str, **arguments: Any) -> Any:
        try:
            return self._s3.call_s3(operation, Bucket=self.login.url.host, **arguments)
        except FileNotFoundError as error:
            if _code(error) == "NoSuchBucket":
                raise Outage(f"The bucket {self.login.url.host} does not exist.") from None
            raise

    def _path(self, file: PurePosixPath) -> str:
        if "?versionId=" in str(file):
            raise OSError(errno.EILSEQ, "s3fs would read this name as a version of another object")
        return f"{self.login.url.host}{file}"


def _key(path: PurePosixPath) -> str:
    return str(path).lstrip("/")


def _entry(name: str, size: int, about: Any) -> Entry:
    """Some servers list fractions of a second, which the answer about one object lacks."""
    return Entry(name, "file", size, int(about["LastModified"].timestamp()), about["ETag"])


def _code(error: OSError) -> str:
    return str((getattr(error.__cause__, "response", None) or {}).get("Error", {}).get("Code", ""))
