"""The journal, the keys and the archive are pruned by age, and a wrong clock cannot hurry that."""

import pytest

from scripted import source
from sidings.api import Message, Offer

HOUR = 3600
DAY = 24 * HOUR
YEAR = 365 * DAY


class Kept:
    """A node that has taken in one file."""

    def __init__(self, node, folder):
        self.node, self.folder = node, folder
        folder.mkdir()
        node.record("Next")
        node.deploy_services(
            f"""<consumes interface-name="my:Next" service-name="my:Next">
            <filetransfer:folder>{folder}</filetransfer:folder></consumes>"""
        )
        self.drop("old.csv")

    def drop(self, name):
        (self.folder / name).write_text("a\n1\n")
        self.run_for(2)

    def run_for(self, seconds):
        self.node.clock.advance(seconds)
        self.node.node.do_chores()

    def start_after(self, seconds):
        self.node.restart(down_for=seconds)
        self.run_for(0)

    def of(self, name):
        """Whether the journal and the archive have it."""
        archived = (self.node.node.home.path / "archive").rglob(name)
        return bool(self.node.ask("trace", name=name)), any(archived)

    @property
    def keys(self):
        return self.node.node.store.database.read("SELECT count(*) FROM sidings_accepted")[0][0]


ALL, NOTHING = (True, True), (False, False)


@pytest.fixture
def kept(any_node, tmp_path):
    return Kept(any_node, tmp_path / "in")


@pytest.mark.parametrize("restarts", [True, False], ids=["at a start", "while it runs"])
def test_a_clock_a_year_ahead_prunes_nothing_early_and_is_logged(kept, caplog, monkeypatch, restarts):
    kept.run_for(29 * DAY)
    clock = kept.node.clock
    if restarts:
        for gap in (YEAR, 60, 60):
            kept.start_after(gap)
    else:
        monkeypatch.setattr(clock, "time", lambda: clock.monotonic() + YEAR)
    kept.run_for(20 * HOUR)
    assert (kept.of("old.csv"), kept.keys) == (ALL, 1)
    assert caplog.text.count("365 days ahead") == 1
    kept.run_for(3 * DAY)
    assert (kept.of("old.csv"), kept.keys) == (NOTHING, 0)


def test_what_came_after_a_long_stop_is_kept_for_the_usual_time(kept):
    kept.start_after(YEAR)
    kept.run_for(10 * DAY)
    kept.drop("new.csv")
    kept.run_for(29 * DAY)
    assert (kept.of("old.csv"), kept.of("new.csv")) == (NOTHING, ALL)
    kept.run_for(2 * DAY)
    assert kept.of("new.csv") == NOTHING


@pytest.mark.parametrize("wrong_by", [YEAR, -YEAR, -20 * DAY])
def test_pruning_goes_on_after_the_clock_is_put_right(scripted_node, tmp_path, wrong_by):
    kept, contexts = Kept(scripted_node, tmp_path / "in"), []
    kept.run_for(40 * DAY)
    kept.drop("earlier.csv")
    scripted_node.deploy_services(source("A", built=lambda own: contexts.append(own.context)), name="busy")
    for _ in range(2):
        kept.start_after(wrong_by)
        contexts[-1].accept(*(Offer("", Message()) for _ in range(2600)))
        kept.drop("between.csv")
        kept.start_after(-wrong_by)
    kept.drop("new.csv")
    kept.run_for(29 * DAY)
    assert [kept.of(name) for name in ("earlier.csv", "between.csv", "new.csv")] == [ALL] * 3
    kept.run_for(3 * DAY)
    assert (kept.of("earlier.csv"), kept.of("new.csv")) == (NOTHING, NOTHING)


@pytest.mark.parametrize(("days", "pruned_by"), [(1, 32), (7, 6), (31, 6)])
def test_a_node_that_runs_from_cron_prunes_too(scripted_node, tmp_path, days, pruned_by):
    kept = Kept(scripted_node, tmp_path / "in")
    for run in range(1, pruned_by + 1):
        kept.start_after(days * DAY)
        assert run * days > 30 or kept.of("old.csv") == ALL
    assert (kept.of("old.csv"), kept.keys) == (NOTHING, 0)
