import time

import pytest
from hypothesis import settings

import processes
import scripted
import servers
from sidings import plugins as components
from sidings.exchange import secrets
from sidings.testing import Harness

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _no_earlier_secrets(monkeypatch):
    """One test's password may be an ordinary word in the next."""
    monkeypatch.setattr(secrets, "_known", set())


@pytest.fixture
def set_time_zone():
    """Returns a function that sets this process's time zone until the test ends."""
    with pytest.MonkeyPatch.context() as patch:

        def set_to(zone):
            patch.setenv("TZ", zone)
            time.tzset()

        yield set_to
    time.tzset()


@pytest.fixture(scope="session")
def shared():
    """Other projects' files, which lie beside the checkout."""
    if not servers.SHARED.is_dir():
        servers.unavailable(f"{servers.SHARED} does not exist")
    return servers.SHARED


@pytest.fixture(params=["sqlite", "postgresql", "mariadb"])
def database(request, tmp_path):
    """An empty database of each kind."""
    with servers.new_database(request.param, tmp_path) as created:
        yield created


@pytest.fixture
def sqlite(tmp_path):
    with servers.new_database("sqlite", tmp_path) as created:
        yield created


@pytest.fixture
def postgresql(tmp_path):
    with servers.new_database("postgresql", tmp_path) as created:
        yield created


@pytest.fixture
def mariadb(tmp_path):
    with servers.new_database("mariadb", tmp_path) as created:
        yield created


@pytest.fixture
def node(tmp_path):
    with Harness(tmp_path / "home") as harness:
        yield harness


@pytest.fixture
def live_node(tmp_path):
    with Harness(tmp_path / "home", live=True) as harness:
        yield harness


@pytest.fixture
def site(tmp_path):
    """A folder in which to run the real command."""
    with processes.Site(tmp_path) as created:
        yield created


@pytest.fixture
def with_scripted(monkeypatch):
    """Nodes opened after this have the component `scripted`."""
    found = [*components._entry_point_descriptors(), (scripted.DESCRIPTOR, "tests")]
    monkeypatch.setattr(components, "_entry_point_descriptors", lambda: found)


@pytest.fixture
def scripted_node(with_scripted, node):
    return node


@pytest.fixture(params=["sqlite", "postgresql"])
def any_node(request, with_scripted, tmp_path):
    """A node with the component `scripted`, on each kind of store."""
    with servers.new_database(request.param, tmp_path) as store, Harness(tmp_path / "home", store=store.url) as harness:
        yield harness
