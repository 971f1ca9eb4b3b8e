"""Reads a value from a file, which is how systemd and containers hand over secrets."""

from pathlib import Path

_LIMIT = 64 * 2**10


def read_value(file: Path) -> str:
    """Without the white space around it. Raises ValueError, whose text never quotes the file."""
    try:
        with file.open("rb") as stream:
            content = stream.read(_LIMIT + 1)
    except OSError as error:
        raise ValueError(f"{file} cannot be read: {error.strerror}.") from None
    if len(content) > _LIMIT:
        raise ValueError(f"{file} holds more than {_LIMIT // 2**10} KiB. It should hold the value alone.")
    try:
        value = content.decode("utf-8-sig").strip()
    except UnicodeDecodeError:
        raise ValueError(f"{file} is not UTF-8. Save it as that.") from None
    if not value:
        raise ValueError(f"{file} is empty.")
    return value
