"""The SFTP requests that paramiko's public methods make too slowly or too strictly. Only this file goes below them."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import paramiko
from paramiko.sftp import CMD_CLOSE, CMD_EXTENDED, CMD_OPENDIR, CMD_READ, CMD_READDIR, CMD_STATUS, int64

_EVERY_SERVER_READS = 2**15
_MOST_READ = 2**18
IN_FLIGHT = 2**23


class Requests:
    def __init__(self, client: paramiko.SFTPClient) -> None:
        self._client: Any = client
        self._answers: dict[int, tuple[int, paramiko.Message]] = {}
        self._read_size = 0

    def list(self, folder: bytes) -> Iterator[tuple[bytes, paramiko.SFTPAttributes]]:
        """Paramiko's listing fails as a whole on one name that is not UTF-8."""
        handle = self._client._request(CMD_OPENDIR, folder)[1].get_binary()
        with suppress(EOFError):
            while True:
                _, page = self._client._request(CMD_READDIR, handle)
                for _ in range(page.get_int()):
                    name, _long_name = page.get_binary(), page.get_binary()
                    yield name, paramiko.SFTPAttributes._from_msg(page)  # type: ignore[attr-defined]
        self._client._request(CMD_CLOSE, handle)

    def read(self, file: paramiko.SFTPFile, size: int) -> Iterator[bytes]:
        """Keeps a bounded number of reads under way. Paramiko's prefetching may hold the whole file in memory."""
        step = self._largest_read() if size > _EVERY_SERVER_READS else _EVERY_SERVER_READS
        asked: deque[int] = deque()
        ahead = 0
        try:
            for start in range(0, size, step):
                while ahead < min(size, start + IN_FLIGHT):
                    asked.append(self._ask(file, ahead, min(step, size - ahead)))
                    ahead += step
                number, end = asked.popleft(), min(start + step, size)
                while data := self._data(number):
                    yield data
                    if (start := start + len(data)) >= end:
                        break
                    number = self._ask(file, start, end - start)
                else:
                    return
        finally:
            # Paramiko drops the answers that nobody waits for.
            for number in asked:
                self._client._expecting.pop(number, None)
            self._answers.clear()

    def sync(self, file: paramiko.SFTPFile) -> None:
        """Only some servers can."""
        with suppress(OSError):
            self._client._request(CMD_EXTENDED, "fsync@openssh.com", file.handle)

    def _largest_read(self) -> int:
        if not self._read_size:
            self._read_size = _EVERY_SERVER_READS
            with suppress(OSError):
                _, limits = self._client._request(CMD_EXTENDED, "limits@openssh.com")
                _packet, read = limits.get_int64(), limits.get_int64()
                self._read_size = min(read, _MOST_READ) or _EVERY_SERVER_READS
        return self._read_size

    def _ask(self, file: paramiko.SFTPFile, start: int, length: int) -> int:
        return int(self._client._async_request(self, CMD_READ, file.handle, int64(start), length))

    def _data(self, number: int) -> bytes:
        """Empty at the end of the file."""
        while number not in self._answers:
            self._client._read_response()
        kind, answer = self._answers.pop(number)
        if kind != CMD_STATUS:
            return answer.get_binary()
        with suppress(EOFError):
            self._client._convert_status(answer)
        return b""

    def _async_response(self, kind: int, answer: paramiko.Message, number: int) -> None:
        """Paramiko calls this with each answer."""
        self._answers[number] = kind, answer
