"""Paramiko's server stands for those that are not OpenSSH. It can also check a password without a system user."""

import random
import socket
import threading

import paramiko

from file_servers import PASSWORD

CONTENT = random.Random(1).randbytes(100_000)


class Login(paramiko.ServerInterface):
    def check_auth_password(self, username, password):
        return paramiko.AUTH_SUCCESSFUL if (username, password) == ("lyon", PASSWORD) else paramiko.AUTH_FAILED

    def check_channel_request(self, kind, chanid):
        return paramiko.OPEN_SUCCEEDED


class ShortReads(paramiko.SFTPHandle):
    def read(self, offset, length):
        return CONTENT[offset : offset + min(length, 10_000)]


class OneFile(paramiko.SFTPServerInterface):
    def lstat(self, path):
        about = paramiko.SFTPAttributes()
        about.filename, about.st_size = "a.csv", len(CONTENT)
        return about

    def list_folder(self, path):
        return [self.lstat(path)]

    def open(self, path, flags, attr):
        return ShortReads()


def test_a_server_with_a_password_no_extensions_and_short_reads(inbox, tmp_path):
    def serve():
        transport = paramiko.Transport(listener.accept()[0])
        transport.add_server_key(key)
        transport.set_subsystem_handler("sftp", paramiko.SFTPServer, OneFile)
        transport.start_server(server=Login())

    key, known_hosts = paramiko.ECDSAKey.generate(), tmp_path / "known_hosts"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        threading.Thread(target=serve, daemon=True).start()
        known_hosts.write_text(
            f"{paramiko.HostKeys.hash_host(f'[127.0.0.1]:{port}')} {key.get_name()} {key.get_base64()}"
        )
        url = f"sftp://lyon@127.0.0.1:{port}/in"
        inbox.watch(folder=url, password=PASSWORD, known_hosts=known_hosts, leave_in_place=True)
        inbox.wait()
    assert inbox.received == [("a.csv", CONTENT)]
