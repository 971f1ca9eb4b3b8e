"""Seeded damage to good input. `FUZZ_SEED` and `FUZZ_TIMES` give other and longer runs."""

import copy
import os
import re

from lxml import etree

SEED = os.environ.get("FUZZ_SEED", "1")
TIMES = int(os.environ.get("FUZZ_TIMES", "1"))
ODD_VALUES = [
    *["", " ", "0", "-1", "1.5", "1e999", "NaN", "9" * 19, "9" * 5000, "٣", "²", "0ms", "36500d", "true", "é😀"],
    *[":", "a:b", "my:", "{", "{a}b", "${", "${a", "${a:}", "${a:${b}}", "%", "%zz", "%00", "*", "[", "(", "'", "\\"],
    *[".", "..", "/", "a\nb", "x" * 300, "x" * 70_000, "$Body", "$Body/[", "//*[", "a:b()", "1 div 0", "count(", "$"],
    *["http://", "http://[", "http://127.0.0.1:99999/", "amqp://", "amqp://127.0.0.1:x", "sqlite://", "a://"],
    *["postgresql://127.0.0.1:x/", "jbi.xml", "InOut", "out", "DECIMAL(", "DECIMAL(0, 99)", "VARCHAR(-1)"],
]
# An exception that was caught and passed on as it is gives no advice.
PYTHONS_WORDS = re.compile(r"Traceback|\b[A-Z]\w+Error\b|int\(\)|set_int_max|object has no")
ODD_BYTES = [b"\0", b"\xff", b"\xef\xbb\xbf", b"\xff\xfe", b"\xc3", b"\r", b"\n", b'"', b"<", b"&", b",", b";", b"="]


def damaged_bytes(content, chance):
    for _ in range(chance.choice([1, 1, 2, 5])):
        start = chance.randrange(len(content) + 1)
        end = start + chance.choice([0, 0, 1, 1, 10, len(content)])
        odd = chance.choice([*ODD_BYTES, b"", chance.choice(ODD_VALUES).encode(), content[start:end] * 2])
        content = content[:start] + odd + content[end:]
    return content


def damaged_xml(content, chance, vocabulary):
    """Mostly well-formed, so that it reaches the readers behind the parser."""
    root = etree.fromstring(content)
    for _ in range(chance.choice([1, 1, 2])):
        element = chance.choice(list(root.iter(etree.Element)))
        parent = element.getparent()
        match chance.randrange(10):
            case 0 if parent is not None:
                parent.remove(element)
            case 1 if parent is not None:
                element.addnext(copy.deepcopy(element))
            case 2 if element.attrib:
                del element.attrib[chance.choice(element.keys())]
            case 3 | 4 if element.attrib:
                element.set(chance.choice(element.keys()), chance.choice(ODD_VALUES))
            case 5 | 6 | 7 if parent is not None and (names := vocabulary.get(etree.QName(element).namespace)):
                added = etree.SubElement(parent, etree.QName(etree.QName(element).namespace, chance.choice(names)))
                added.text = chance.choice(ODD_VALUES)
            case 8:
                return damaged_bytes(content, chance)
            case _:
                element.text = chance.choice(ODD_VALUES)
    return etree.tostring(root)
