from datetime import timedelta

import pytest

from sidings.deployment.refusals import WrongUsage
from sidings.node.configuration import Configuration


def test_an_option_goes_before_the_environment_and_that_before_the_file(tmp_path, monkeypatch):
    toml = 'node = "file"\nadmin = "file:1"\nhttp = "file:2"\npatience = "5s"\n'
    toml += '[placeholders]\nlog.url = "x"\nSeconds = 30\n'
    (tmp_path / "sidings.toml").write_text(toml, encoding="utf-8-sig", newline="\r\n")
    monkeypatch.setenv("SIDINGS_NODE", "environment")
    monkeypatch.setenv("SIDINGS_ADMIN", "environment:1")
    loaded = Configuration.load(tmp_path, {"node": "option"})
    assert (loaded.node, loaded.admin, loaded.http) == ("option", "environment:1", "file:2")
    assert (loaded.patience, loaded.placeholders) == (timedelta(seconds=5), {"log.url": "x", "Seconds": "30"})


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ('admn = "x"', 'unknown setting "admn". Did you mean "admin"?'),
        ('DatabaseUrl = "x"', r"belongs under \[placeholders\]"),
        ("admin = 127.0.0.1:7700", "line 1"),
        ('patience = "soon"', "Write a duration"),
        ("keep-keys = 30", "keep-keys in .*sidings.toml. Write a duration with its unit"),
        ('[placeholders]\nkeep-journal = "1d"', "Move it above"),
        ('[node]\nname = "x"', "not a table"),
        ('cut-off = "4am"', "time of day"),
        ('store = "store.db"', "Write a URL"),
        ('link = "amqp://broker"', "Set SIDINGS_NODE"),
    ],
)
def test_a_mistake_is_named(tmp_path, toml, message):
    (tmp_path / "sidings.toml").write_text(toml)
    with pytest.raises(WrongUsage, match=message):
        Configuration.load(tmp_path, {})
