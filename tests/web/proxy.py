"""A reverse proxy before the admin port, whose line can be slow or cut."""

import ssl
import threading
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from servers import self_signed


class _Relay(BaseHTTPRequestHandler):
    def relay(self):
        proxy, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        for ending, released in list(proxy.stalled.items()):
            if self.path.endswith(ending):
                released.wait()
        if proxy.is_cut:
            return
        with closing(HTTPConnection(proxy.target)) as node, suppress(ConnectionError):
            node.request(self.command, self.path.removeprefix(proxy.prefix), body, dict(self.headers))
            answer = node.getresponse()
            self.send_response_only(answer.status)
            for header in answer.getheaders():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(answer.read())

    do_GET = do_POST = do_DELETE = relay


class ReverseProxy(ThreadingHTTPServer):
    """With a folder for its certificate, it speaks TLS."""

    def __init__(self, url, prefix="", tls_folder=None):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target, self.prefix, self.stalled, self.is_cut = urlsplit(url).netloc, prefix, {}, False
        self.url = f"{'https' if tls_folder else 'http'}://127.0.0.1:{self.server_port}{prefix}"
        if tls_folder:
            self_signed(tls_folder, ["proxy"], "IP:127.0.0.1")
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(tls_folder / "proxy.pem", tls_folder / "proxy.key")
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A browser drops its first connections, when it does not know the certificate."""

    @contextmanager
    def stalling(self, ending=""):
        """Requests whose path ends so wait until the block does."""
        self.stalled[ending] = released = threading.Event()
        try:
            yield
        finally:
            del self.stalled[ending]
            released.set()
