"""Mail addresses, read strictly: what two programs might read differently is refused."""

import re
from collections.abc import Iterable
from email.errors import InvalidHeaderDefect
from email.policy import default
from email.utils import formataddr
from typing import NamedTuple

_LONGEST = 2000
_ADDRESS = re.compile(r"[\w.!#$%&'*+/=?^`{|}~-]{1,64}@[\w-]+(\.[\w-]+)*", re.ASCII)


class MailAddress(NamedTuple):
    name: str
    address: str

    def __str__(self) -> str:
        return formataddr(self)


class Addresses(tuple[MailAddress, ...]):
    """One or more, with commas between them, each perhaps as `Name <address>`."""

    def __new__(cls, text: str) -> "Addresses":
        wrong = ValueError("Write an address such as ann@shop.example or Ann <ann@shop.example>.")
        if len(text) > _LONGEST or "\r" in text or "\n" in text:
            raise wrong
        try:
            header = default.header_factory("To", text)
            found = [
                MailAddress(one_line(each.display_name), f"{each.username}@{each.domain.encode('idna').decode()}")
                for each in header.addresses
            ]
        except Exception:  # The parser raises errors of many kinds on malformed text.
            raise wrong from None
        is_sound = not any(isinstance(each, InvalidHeaderDefect) for each in header.defects)
        if not (found and is_sound and all(_ADDRESS.fullmatch(each.address) for each in found)):
            raise wrong
        return super().__new__(cls, found)


class AddressPattern:
    """An address, or `*@domain` for all of one domain, in upper or lower case."""

    def __init__(self, text: str) -> None:
        found = Addresses(text)
        self._text = found[0].address.lower()
        if len(found) > 1 or "*" in self._text.removeprefix("*@"):
            raise ValueError("Write one address, or *@shop.example for all of a domain.")

    @property
    def is_exact(self) -> bool:
        return not self._text.startswith("*@")

    def matches(self, address: str) -> bool:
        return self._text in (address.lower(), "*@" + address.lower().rpartition("@")[2])


def joined(lists: Iterable[Addresses]) -> list[MailAddress]:
    return [each for addresses in lists for each in addresses]


def one_line(text: str, longest: int = 200) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text[: 4 * longest]).split())[:longest]
