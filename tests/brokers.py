"""Real brokers for tests. Import the fixtures that you need into your conftest.py.

A private broker takes seconds to start and is kept for the session, so mark its tests with `xdist_group`.
"""

import os
import shutil
import signal
import socket
import ssl
import subprocess
import threading
import uuid
import warnings
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import pika
import pytest

from servers import free_port, unavailable, wait_until

RABBITMQ = os.environ.get("TEST_RABBITMQ", "amqp://guest:guest@127.0.0.1:5672/%2F")
_RABBITMQ_SERVER = Path("/usr/lib/rabbitmq/bin/rabbitmq-server")
_ACTIVEMQ_HOME = Path("/usr/share/activemq")


def unique_name():
    return f"sidings.test.{uuid.uuid4().hex[:12]}"


def make_certificates(folder):
    """Writes certificate.pem and key.pem for 127.0.0.1, and returns the authority that signed them.

    That key also signed plain-authority.pem, with no key usage, as `openssl req -x509` does unless told.
    """
    new_key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout"
    for arguments in (
        f"-subj /CN=authority {new_key} authority.key -out plain-authority.pem",
        "-subj /CN=authority -key authority.key -out authority.pem -addext keyUsage=critical,keyCertSign",
        f"-subj /CN=broker {new_key} key.pem -out certificate.pem -CA authority.pem -CAkey authority.key"
        " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false",
    ):
        subprocess.run(["openssl", "req", "-x509", *arguments.split()], cwd=folder, check=True, capture_output=True)
    return folder / "authority.pem"


def verify_strictly(monkeypatch):
    """As Python does from 3.13 on."""

    def create_strict(*arguments, **options):
        context = create(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    create = ssl.create_default_context
    monkeypatch.setattr(ssl, "create_default_context", create_strict)


class Rabbit:
    """A RabbitMQ as another program sees it. `close` deletes the queues that it named."""

    def __init__(self, url):
        self.url = url
        self.queues = []

    @contextmanager
    def channel(self):
        # pika would have its threaded connection used, whose publish does not wait for the confirm.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            connection = pika.BlockingConnection(pika.URLParameters(self.url))
        with connection:
            yield connection.channel()

    def name(self):
        """A queue's name that nobody else uses. The queue does not exist yet."""
        self.queues.append(unique_name())
        return self.queues[-1]

    def queue(self, **arguments):
        """Creates a durable queue, with arguments such as x_queue_type, and returns its name."""
        arguments = {key.replace("_", "-"): value for key, value in arguments.items()}
        with self.channel() as channel:
            return channel.queue_declare(self.name(), durable=True, arguments=arguments).method.queue

    def put(self, queue, *bodies, **properties):
        with self.channel() as channel:
            channel.confirm_delivery()
            for body in bodies:
                channel.basic_publish("", queue, body, pika.BasicProperties(delivery_mode=2, **properties), True)

    def count(self, queue):
        """How many are ready, which leaves out those that a consumer has in hand."""
        with self.channel() as channel, suppress(pika.exceptions.ChannelClosedByBroker):
            return channel.queue_declare(queue, passive=True).method.message_count
        return 0

    def take(self, queue):
        """All that is ready, as pairs of body and properties."""
        taken = []
        with self.channel() as channel, suppress(pika.exceptions.ChannelClosedByBroker):
            while (got := channel.basic_get(queue, auto_ack=True))[0]:
                taken.append((got[2], got[1]))
        return taken

    def close(self):
        with self.channel() as channel:
            for queue in self.queues:
                channel.queue_delete(queue)


class _Server:
    """A broker's process, in a folder and on a loopback port of its own."""

    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        self._process = None

    def start(self):
        """Returns once it listens. Does nothing if it runs."""
        if self._process is None:
            command, environment = self._command()
            with (self.folder / "output.log").open("a") as log:
                self._process = subprocess.Popen(
                    command, env=os.environ | environment, cwd=self.folder, stdout=log, stderr=log, process_group=0
                )
            wait_until(self._listens, 120)

    def stop(self):
        self._end(signal.SIGTERM)

    def kill(self):
        self._end(signal.SIGKILL)

    @contextmanager
    def frozen(self):
        """It answers nothing, and its connections stay open."""
        os.killpg(self._process.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.killpg(self._process.pid, signal.SIGCONT)

    def _end(self, how):
        if process := self._process:
            self._process = None
            # A script that started the broker passes SIGTERM on by itself.
            (os.killpg if how == signal.SIGKILL else os.kill)(process.pid, how)
            process.wait(60)
            wait_until(lambda: not _is_open(self.port))

    def _listens(self):
        assert self._process.poll() is None, (self.folder / "output.log").read_text()
        return _is_open(self.port)


class PrivateRabbit(_Server, Rabbit):
    """`stop`, `kill` and `start` keep its port and its durable queues."""

    size_limit = 33 * 2**20

    def __init__(self, folder):
        _Server.__init__(self, folder)
        Rabbit.__init__(self, f"amqp://guest:guest@127.0.0.1:{self.port}/%2F")
        self._mapper_port = str(free_port())
        tls_port = free_port()
        self.tls_url = f"amqps://guest:guest@127.0.0.1:{tls_port}/%2F"
        self.authority = make_certificates(folder)
        (folder / "plugins").write_text("[].")
        (folder / "environment").write_text("")
        (folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.default = 127.0.0.1:{self.port}\n"
            f"listeners.ssl.default = 127.0.0.1:{tls_port}\n"
            f"ssl_options.certfile = {folder / 'certificate.pem'}\n"
            f"ssl_options.keyfile = {folder / 'key.pem'}\n"
            "distribution.listener.interface = 127.0.0.1\n"
            f"max_message_size = {self.size_limit}\n"
        )
        # Erlang would otherwise start a port mapper that outlives the tests.
        self._mapper = subprocess.Popen(["epmd", "-address", "127.0.0.1", "-port", self._mapper_port])

    def control(self, *arguments, input=""):
        """Runs rabbitmqctl on this broker."""
        command = [_RABBITMQ_SERVER.with_name("rabbitmqctl"), *arguments]
        subprocess.run(
            command, env=os.environ | self._command()[1], check=True, capture_output=True, input=input.encode()
        )

    def close(self):
        self.kill()
        self._mapper.kill()
        self._mapper.wait()

    def _command(self):
        return [_RABBITMQ_SERVER], {
            "HOME": str(self.folder),
            "ERL_EPMD_PORT": self._mapper_port,
            "RABBITMQ_NODENAME": f"test{self.port}@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONF_ENV_FILE": str(self.folder / "environment"),
            "RABBITMQ_CONFIG_FILE": str(self.folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.folder / "data"),
            "RABBITMQ_LOG_BASE": str(self.folder / "log"),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-start_epmd false +sbwt none +sbwtdcpu none +sbwtdio none",
        }


class ActiveMq(_Server):
    """Debian's ActiveMQ, for STOMP and for Java clients. Its messages outlast `stop` and `kill`."""

    class_path = f"{_ACTIVEMQ_HOME}/lib/*"

    def __init__(self, folder):
        super().__init__(folder)
        self.url = f"stomp://127.0.0.1:{self.port}"
        self.java_url = f"tcp://127.0.0.1:{free_port()}"
        self.tls_url = f"stomp+ssl://127.0.0.1:{free_port()}"
        self.authority = make_certificates(folder)
        export = "openssl pkcs12 -export -in certificate.pem -inkey key.pem -out keys.p12 -passout pass:secret"
        subprocess.run(export.split(), cwd=folder, check=True, capture_output=True)

    name = staticmethod(unique_name)

    def _command(self):
        options = ["-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", f"-Dactivemq.home={_ACTIVEMQ_HOME}"]
        options += [f"-Dactivemq.{each}={self.folder}" for each in ("base", "conf", "data")]
        options += ["-Djavax.net.ssl.keyStore=keys.p12", "-Djavax.net.ssl.keyStorePassword=secret"]
        broker = f"broker:({self.java_url},{self.tls_url},{self.url})?useJmx=false&dataDirectory={self.folder}"
        return ["java", *options, "-jar", _ACTIVEMQ_HOME / "bin/activemq.jar", "start", broker], {}


def exchange_frames(activemq, frames, until):
    """Connects, sends STOMP frames, and returns what has come back once it holds `until`."""
    with socket.create_connection(("127.0.0.1", activemq.port), 30) as connection:
        connection.sendall(f"CONNECT\n\n\0{frames}".encode())
        answer = b""
        while until.encode() not in answer:
            answer += connection.recv(1000) or pytest.fail(answer.decode())
    return answer.decode()


def send_frame(activemq, queue, body, **headers):
    lines = "".join(f"{name.replace('_', '-')}:{value}\n" for name, value in headers.items())
    exchange_frames(activemq, f"SEND\ndestination:{queue}\nreceipt:1\n{lines}\n{body}\0", until="RECEIPT")


def _is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Proxy:
    """A way to a broker that can fail. `url` is the broker's, by way of this proxy."""

    def __init__(self, url):
        parts = urlsplit(url)
        self._target = (parts.hostname, parts.port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        login, at, _ = parts.netloc.rpartition("@")
        self.url = parts._replace(netloc=f"{login}{at}127.0.0.1:{self.port}").geturl()
        self.connections = 0
        self.rewrite = lambda data: data
        self._sockets = []
        self._lock = threading.Lock()
        self.restore()
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.down()
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def cut(self):
        """Ends the open connections. New ones may follow."""
        with self._lock:
            sockets, self._sockets = self._sockets, []
        _hang_up(sockets)

    def down(self):
        """Ends the open connections, and each new one until `restore`."""
        self._is_down = True
        self.cut()

    def swallow(self, *, to_broker=True, from_broker=True):
        """Silently drops what is sent. The streams are spoilt after that, so `cut` before `restore`."""
        self._swallows = {"to": to_broker, "from": from_broker}

    def restore(self):
        self._is_down = False
        self.swallow(to_broker=False, from_broker=False)

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                try:
                    self._join(client)
                except OSError:
                    client.close()

    def _join(self, client):
        with self._lock:
            if self._is_down:
                raise ConnectionRefusedError
            broker = socket.create_connection(self._target)
            self._sockets += [client, broker]
            self.connections += 1
        for source, sink, direction in ((client, broker, "to"), (broker, client, "from")):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._pass_on, args=(source, sink, direction), daemon=True).start()

    def _pass_on(self, source, sink, direction):
        with source, suppress(OSError):
            while data := source.recv(65536):
                if not self._swallows[direction]:
                    sink.sendall(self.rewrite(data))
        _hang_up([sink])


def _hang_up(sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)


def reachable_rabbit():
    shared = Rabbit(RABBITMQ)
    try:
        shared.close()
    except pika.exceptions.AMQPConnectionError as error:
        unavailable(f"no RabbitMQ server: {error!r}")
    return shared


@pytest.fixture
def rabbit():
    """The machine's RabbitMQ, which is never stopped. Use queues from its `name` and `queue`."""
    shared = reachable_rabbit()
    yield shared
    shared.close()


@pytest.fixture
def rabbit_proxy(rabbit):
    with Proxy(rabbit.url) as proxy:
        yield proxy


_kept = {}


def _kept_for_the_session(kind, request):
    # Not a session fixture, since each conftest.py that imported it would start a server of its own.
    if kind not in _kept:
        _kept[kind] = server = kind(request.getfixturevalue("tmp_path_factory").mktemp(kind.__name__))
        request.config.add_cleanup(getattr(server, "close", server.kill))
    _kept[kind].start()
    return _kept[kind]


@pytest.fixture
def private_rabbit(request):
    """A running RabbitMQ that the test may stop. Mark the test `xdist_group("rabbitmq")`."""
    if not (_RABBITMQ_SERVER.exists() and shutil.which("epmd") and shutil.which("openssl")):
        unavailable("Debian's packages rabbitmq-server and openssl are not installed")
    return _kept_for_the_session(PrivateRabbit, request)


@pytest.fixture
def activemq(request):
    """A running ActiveMQ that the test may stop. Mark the test `xdist_group("activemq")`."""
    if not (_ACTIVEMQ_HOME.exists() and shutil.which("java")):
        unavailable("Debian's package activemq is not installed")
    return _kept_for_the_session(ActiveMq, request)
