import os
import tempfile
from pathlib import Path

import pytest

import servers
from file_servers import file_server, no_cloud, remote  # noqa: F401


def settings_xml(settings):
    """`quiet_time=5` gives `<f:quiet-time>5</f:quiet-time>`, and a list repeats it."""
    return "".join(
        "<f:{0}><![CDATA[{1}]]></f:{0}>".format(name.replace("_", "-"), each)
        for name, value in settings.items()
        for each in (value if isinstance(value, list) else [value])
    )


class Inbox:
    """A folder, the unit that watches it, and what that unit sent."""

    def __init__(self, node, path):
        self.node = node
        self.home = node.node.home.path
        self.path = path
        self.sent = node.record("Next")
        path.mkdir(exist_ok=True)

    def watch(self, namespace="urn:sidings:filetransfer", timeout=None, **settings):
        folder = "read_directory" if "version-2" in namespace else "folder"
        own = f"<s:timeout>{timeout}</s:timeout>" if timeout else ""
        self.node.deploy_services(
            f'<consumes interface-name="my:Next" service-name="my:Next" xmlns:f="{namespace}">'
            f"{own}{settings_xml({folder: self.path} | settings)}</consumes>"
        )

    def drop(self, name, content=b"a,b\n1,2\n"):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        return file

    def wait(self, seconds=2):
        """A scan now, and one after this long."""
        self.node.clock.advance(seconds)

    @property
    def received(self):
        files = [attachment for exchange in self.sent for attachment in exchange.message.attachments]
        return sorted((file.name, read(file)) for file in files)

    @property
    def left(self):
        return sorted(str(path.relative_to(self.path)) for path in self.path.rglob("*"))

    @property
    def archived(self):
        return sorted(path for path in (self.home / "archive").rglob("*") if path.is_file())

    @property
    def status(self):
        [endpoint] = [each for each in self.node.ask("status")["endpoints"] if each["component"] == "filetransfer"]
        return endpoint

    @property
    def warnings(self):
        return [warning.replace(f"{self.path}/", "") for warning in self.status["warnings"]]


def read(attachment):
    with attachment.open() as stream:
        return stream.read()


@pytest.fixture
def inbox(node, tmp_path):
    return Inbox(node, tmp_path / "in")


@pytest.fixture
def inbox_on(tmp_path):
    return lambda node: Inbox(node, tmp_path / "in")


@pytest.fixture
def live_inbox(live_node, tmp_path):
    return Inbox(live_node, tmp_path / "in")


@pytest.fixture
def provide(node, tmp_path):
    """Deploys the service `Files` on a new folder, and returns that."""

    def deploy(namespace="urn:sidings:filetransfer", on=("folder",), **settings):
        folder = tmp_path / "files"
        folder.mkdir(exist_ok=True)
        node.deploy_services(
            f'<provides interface-name="my:Files" service-name="my:Files" endpoint-name="main" xmlns:f="{namespace}">'
            f"{settings_xml(dict.fromkeys(on, folder) | settings)}</provides>",
            name="files",
        )
        return folder

    return deploy


@pytest.fixture
def other_file_system(tmp_path):
    if not os.access("/dev/shm", os.W_OK) or Path("/dev/shm").stat().st_dev == tmp_path.stat().st_dev:
        servers.unavailable("/dev/shm is not a second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder)
