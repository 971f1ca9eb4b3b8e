"""Real SFTP, FTP, SMB and S3 servers on loopback, each with a port and a configuration of its own.

They change nothing in the system. Under root, OpenSSH and vsftpd run as the user daemon, so that permissions count.
"""

import getpass
import logging
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from brokers import Proxy, make_certificates
from servers import free_port, unavailable, wait_until

PASSWORD = "s3cr/et@pass"
IS_ROOT = os.geteuid() == 0
USER = "daemon" if IS_ROOT else getpass.getuser()
NO_CLOUD = {"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.devnull, "no_proxy": "127.0.0.1"}


def _program(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or unavailable(f"{name} is not installed")


def _hand_over(path):
    if IS_ROOT:
        shutil.chown(path, USER)


def _listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


def make_key(file, passphrase=""):
    """Returns the public key, as a line of known_hosts has it."""
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-C", "", "-N", passphrase, "-f", file], check=True)
    return Path(f"{file}.pub").read_text().strip()


class Place:
    """A new folder on a server. The node reaches it with `settings`, by way of `line`; tests reach it directly."""

    def __init__(self, server, line):
        self.server, self.line, self.name = server, line, uuid.uuid4().hex[:8]
        self.settings = server.settings(line.port if line else server.port, self.name)
        self.url = self.settings["folder"]
        self.create()

    def create(self):
        self.path = self.server.files / self.name
        self.path.mkdir()
        _hand_over(self.path)

    def drop(self, name, content=b"a,b\n1,2\n", modified=None):
        file, draft = self.path / name, self.server.files / f"{self.name}.draft"
        for folder in reversed(file.relative_to(self.path).parents[:-1]):
            (self.path / folder).mkdir(exist_ok=True)
            _hand_over(self.path / folder)
        draft.write_bytes(content)
        _hand_over(draft)
        if modified:
            os.utime(draft, (modified, modified))
        return draft.rename(file)

    @property
    def names(self):
        """Safe to ask while a node moves files."""
        return [
            str(Path(folder, name).relative_to(self.path)) for folder, _, names in os.walk(self.path) for name in names
        ]

    @property
    def files(self):
        return {name: (self.path / name).read_bytes() for name in self.names}


class Prefix(Place):
    def create(self):
        pass

    def drop(self, name, content=b"a,b\n1,2\n", modified=None):
        self.server.client.put_object(Bucket="shops", Key=f"{self.name}/{name}", Body=content)

    @property
    def names(self):
        listing = self.server.client.list_objects_v2(Bucket="shops", Prefix=self.name)
        return [each["Key"].partition("/")[2] for each in listing.get("Contents", ())]

    @property
    def files(self):
        get = self.server.client.get_object
        return {name: get(Bucket="shops", Key=f"{self.name}/{name}")["Body"].read() for name in self.names}


class _Daemon:
    place = Place

    def __init__(self, folder):
        self.folder, self.port, self.files = folder, free_port(), folder / "files"
        self.files.mkdir()

    @contextmanager
    def running(self):
        command = self.configure()
        user = USER if IS_ROOT and not isinstance(self, Samba) else None
        for path in [self.folder, *self.folder.rglob("*")] if user else []:
            _hand_over(path)
        with (log := self.folder / "log").open("w") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            process = subprocess.Popen(command, user=user, start_new_session=True, **streams)
        try:
            wait_until(lambda: _listens(self.port) or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield self
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _configuration(self, text):
        (file := self.folder / "configuration").write_text("".join(f"{line.strip()}\n" for line in text.splitlines()))
        return file


class OpenSsh(_Daemon):
    sftp_options = ""

    def configure(self):
        program = _program("sshd")
        self.host_key = make_key(self.folder / "host")
        (self.folder / "authorized").write_text(make_key(self.folder / "key"))
        text = f"""ListenAddress 127.0.0.1:{self.port}
            HostKey {self.folder}/host
            AuthorizedKeysFile {self.folder}/authorized
            PidFile none
            StrictModes no
            PasswordAuthentication no
            KbdInteractiveAuthentication no
            Subsystem sftp internal-sftp {self.sftp_options}"""
        return [program, "-D", "-e", "-f", self._configuration(text)]

    def settings(self, port, name):
        (known_hosts := self.folder / f"known-{name}").write_text(f"[127.0.0.1]:{port} {self.host_key}\n")
        url = f"sftp://{USER}@127.0.0.1:{port}{self.files}/{name}"
        return {"folder": url, "private_key": self.folder / "key", "known_hosts": known_hosts}


class PlainOpenSsh(OpenSsh):
    """Like servers that have none of OpenSSH's extensions, and let nobody make folders."""

    sftp_options = "-P mkdir,posix-rename,fsync"


class Vsftpd(_Daemon):
    scheme = "ftp"

    def configure(self):
        self.authority = make_certificates(self.folder)
        (self.folder / "passwords").write_text(f"{PASSWORD}\n")
        yes = """listen run_as_launching_user anonymous_enable secure_email_list_enable write_enable anon_upload_enable
            anon_mkdir_write_enable anon_other_write_enable"""
        if self.scheme == "ftps":
            yes += " ssl_enable allow_anon_ssl force_anon_data_ssl force_anon_logins_ssl"
        text = f"""listen_address=127.0.0.1
            listen_port={self.port}
            seccomp_sandbox=NO
            anon_world_readable_only=NO
            anon_umask=022
            anon_root={self.files}
            delay_failed_login=0
            email_password_file={self.folder}/passwords
            rsa_cert_file={self.folder}/certificate.pem
            rsa_private_key_file={self.folder}/key.pem
            """ + "\n".join(f"{each}=YES" for each in yes.split())
        return [_program("vsftpd"), self._configuration(text)]

    def settings(self, port, name):
        url = f"{self.scheme}://anonymous@127.0.0.1:{port}{self.files}/{name}"
        return {"folder": url, "password": PASSWORD, "ca": self.authority}


class VsftpdWithTls(Vsftpd):
    scheme = "ftps"


class Samba(_Daemon):
    def configure(self):
        program = _program("smbd")
        places = ("private dir", "lock directory", "state directory", "cache directory", "pid directory", "ncalrpc dir")
        (state := self.folder / "state").mkdir()
        text = "\n".join(["[global]", *(f"{each} = {state}" for each in places)])
        text += f"""
            interfaces = 127.0.0.1
            bind interfaces only = yes
            smb ports = {self.port}
            disable netbios = yes
            load printers = no
            disable spoolss = yes
            log file = {state}/log
            [shops]
            path = {self.files}
            read only = no"""
        file = self._configuration(text)
        add = [_program("pdbedit"), "-s", file, "-a", "-t", "-u", getpass.getuser()]
        subprocess.run(add, input=f"{PASSWORD}\n{PASSWORD}\n", text=True, check=True, capture_output=True)
        return [program, "--foreground", "--no-process-group", "--debug-stdout", "-s", file]

    def settings(self, port, name):
        return {"folder": f"smb://{getpass.getuser()}:s3cr%2Fet%40pass@127.0.0.1:{port}/shops/{name}"}


class Moto:
    place = Prefix

    def __init__(self, _folder):
        self.port = free_port()

    @contextmanager
    def running(self):
        import boto3
        from moto.server import ThreadedMotoServer

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        server = ThreadedMotoServer("127.0.0.1", self.port, verbose=False)
        server.start()
        try:
            login = {"aws_access_key_id": "key", "aws_secret_access_key": PASSWORD, "region_name": "us-east-1"}
            self.client = boto3.client("s3", endpoint_url=f"http://127.0.0.1:{self.port}", **login)
            self.client.create_bucket(Bucket="shops")
            yield self
        finally:
            server.stop()

    def settings(self, port, name):
        login = {"user": "key", "password": PASSWORD, "region": "us-east-1"}
        return {"folder": f"s3://shops/{name}", "endpoint_url": f"http://127.0.0.1:{port}"} | login


KINDS = {"sftp": OpenSsh, "plain sftp": PlainOpenSsh, "ftp": Vsftpd, "ftps": VsftpdWithTls, "smb": Samba, "s3": Moto}


@contextmanager
def started(kind):
    with tempfile.TemporaryDirectory(prefix="sidings-") as folder, KINDS[kind](Path(folder)).running() as server:
        yield server


@pytest.fixture(autouse=True)
def no_cloud(monkeypatch):
    """Without credentials, an S3 client would ask a cloud's metadata address for some."""
    for name, value in NO_CLOUD.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="session")
def file_server():
    """Gives the server of a kind, and starts it on first use."""
    running = {}
    with ExitStack() as stack:
        yield lambda kind: running.get(kind) or running.setdefault(kind, stack.enter_context(started(kind)))


@pytest.fixture
def remote(request, file_server, no_cloud):
    """A `Place` on the kind of server that `on` gives, or else on OpenSSH."""
    server = file_server(getattr(request, "param", "sftp"))
    with Proxy(f"tcp://127.0.0.1:{server.port}") as line:
        yield server.place(server, line)


def on(*kinds):
    return pytest.mark.parametrize("remote", kinds or ["sftp", "ftps", "smb", "s3"], indirect=True)
