"""Puts an operator's correction into a held message, and tells what it changes."""

from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from sidings.admin.differences import SIZE_LIMIT, Difference, differences
from sidings.api import Attachment, Message
from sidings.deployment.refusals import WrongUsage


@dataclass
class ChangedPart:
    """The content, or an attachment."""

    name: str
    old_size: int
    new_size: int
    lines: list[Difference] | None
    """None if it is too large to compare."""
    has_more: bool = False

    def __str__(self) -> str:
        heading = f"{self.name}: {self.old_size:,} bytes, and now {self.new_size:,}"
        return "\n".join([heading, *map(str, self.lines or ()), *["More lines differ."] * self.has_more])


def corrected(message: Message, content: bytes | None, upload: Attachment | None) -> Message:
    # Beside an attachment, content may be nothing but its wrapping.
    if (upload and not upload.size) or (content == b"" and not message.attachments):
        raise WrongUsage("The correction is empty, so nothing was changed. If the message is not wanted, discard it.")
    names = [each.name for each in message.attachments]
    if upload and len(names) == 1:
        old = message.attachments[0]
        message = replace(message, attachments=(replace(upload, name=old.name, media_type=old.media_type),))
    elif upload and upload.name in names:
        attachments = tuple(upload if each.name == upload.name else each for each in message.attachments)
        message = replace(message, attachments=attachments)
    elif upload:
        raise WrongUsage(f"It has no attachment named {upload.name}. Its attachments: {', '.join(names) or 'none'}.")
    return message if content is None else replace(message, content=content)


def changed_parts(old: Message, new: Message, encoding: str) -> Iterator[ChangedPart]:
    """`encoding` is the one in which the message's file was read: its attachment, or else its content."""
    for before, after in zip(old.attachments, new.attachments, strict=True):
        if before.sha256 == after.sha256:
            continue
        if max(before.size, after.size) > SIZE_LIMIT:
            yield ChangedPart(before.name, before.size, after.size, None)
        else:
            with before.open() as first, after.open() as second:
                yield _compared(before.name, first.read(), second.read(), encoding)
    if old.content != new.content:
        yield _compared("Content", old.content, new.content, "utf-8" if old.attachments else encoding)


def _compared(name: str, old: bytes, new: bytes, encoding: str) -> ChangedPart:
    return ChangedPart(name, len(old), len(new), *differences(old, new, encoding))
