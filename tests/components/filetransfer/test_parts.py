import pytest

from sidings.api import DescriptorError, Fault, Message


def written(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    ("pattern", "name", "parts"),
    [
        ("sales_{shop}_{day}.csv", "SALES_S007_2026-12-22.CSV", {"shop": "S007", "day": "2026-12-22"}),
        ("{shop}-{day}.csv", "S7-20261222.csv", {"shop": "S7", "day": "20261222"}),
        ("{shop}*", "S007 (1).csv", {"shop": "S007"}),
        ("*{shop}.csv", "sales_S007.csv", {"shop": "S007"}),
        ("[{shop}]?.csv", "[Zu\u0308rich]1.csv", {"shop": "Zürich"}),
    ],
)
def test_the_parts_of_a_name_become_properties_and_the_origin(inbox, pattern, name, parts):
    inbox.watch(filename=pattern, origin="shop-{shop}")
    inbox.drop(name)
    inbox.wait()
    [exchange] = inbox.sent
    assert exchange.message.properties == parts
    assert exchange.message.environment["File/Parts"] == list(parts)
    assert exchange.origin == f"shop-{parts['shop']}"


def test_a_part_is_only_letters_digits_and_hyphens(inbox):
    inbox.watch(filename="sales_{shop}.csv")
    names = ["sales_.csv", "sales_S 7.csv", "sales_S7.csv.part", "sales_S7_old.csv"]
    for name in names:
        inbox.drop(name)
    inbox.wait()
    assert (inbox.received, inbox.left) == ([], names)


@pytest.mark.parametrize("pattern", ["{shop}-{day}.csv", "{shop}-*.csv", "*-{shop}.csv"])
def test_a_name_that_divides_in_two_ways_is_held(node, inbox, pattern):
    inbox.watch(filename=pattern, origin="{shop}")
    inbox.drop("S7-2026-12-22.csv")
    inbox.wait()
    assert not inbox.sent
    assert "shop may be" in str(node.held())


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"origin": "{shop}"}, "has no such part"),
        ({"origin": "{shop}", "filename": ["{shop}.csv", "*.txt"]}, r'"\*.txt" has no such part'),
        ({"filename": "{a}_{a}.csv"}, "a part twice"),
        ({"filename": "{a}{b}.csv"}, "nothing between two parts"),
    ],
)
def test_parts_that_cannot_work_are_refused(inbox, settings, complaint):
    with pytest.raises(DescriptorError, match=complaint):
        inbox.watch(**settings)


def test_properties_name_the_one_attachment_or_else_the_content(node, provide):
    folder = provide(filename="{shop}/{year}/prices.csv", if_exists="replace")
    file = node.attach("result.csv", b"attached")
    node.call("Files", Message(b"<rows/>", properties={"shop": "S1", "year": 2026}, attachments=(file,)))
    node.call("Files", Message(b"content", properties={"shop": "S2", "year": 2026}))
    assert written(folder) == {"S1/2026/prices.csv": b"attached", "S2/2026/prices.csv": b"content"}
    with pytest.raises(Fault, match="names one file, and 2 are attached"):
        node.call("Files", Message(properties={"shop": "S1", "year": 1}, attachments=(file, node.attach("b", b""))))


def test_id_is_the_exchanges_even_if_a_property_has_that_name(node, provide):
    folder = provide(filename="{id}.xml")
    node.call("Files", Message(b"<a/>", properties={"id": "7"}, attachments=(node.attach("a.csv", b"1"),)))
    assert len(written(folder)) == 2
    assert set(written(folder)) & {"7.xml", "a.csv"} == {"a.csv"}


@pytest.mark.parametrize(
    "shop", ["..", ".", "../x", "/x", "a/b", "a\\b", ".git", "", None, "a\0", "x" * 256, ["a"], "link"]
)
def test_a_value_never_leads_outside_the_folder(node, provide, tmp_path, shop):
    folder = provide(filename="{shop}/prices.csv")
    (folder / "link").symlink_to(tmp_path)
    with pytest.raises(Fault):
        node.call("Files", Message(b"1", properties={"shop": shop}))
    assert not list(tmp_path.rglob("prices.csv"))
