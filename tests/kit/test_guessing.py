import pytest

from sidings.api import BYTES, JSON, XML, guess_media_type


@pytest.mark.parametrize("before", [b"", b" \r\n\t", b"\xef\xbb\xbf", b"\xef\xbb\xbf" + b" " * 2000])
def test_the_first_character_gives_the_media_type(before):
    contents = [b"<a/>", b"{}", b"[1]", b"a<", b""]
    assert [guess_media_type(before + each) for each in contents] == [XML, JSON, JSON, BYTES, BYTES]
    assert guess_media_type(before + b"a", "text/plain") == "text/plain"
