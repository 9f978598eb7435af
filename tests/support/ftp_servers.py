"""File servers for tests. Each is a context manager that serves the folder `root`.

`connection(**changes)` gives a Connection whose relative paths start at `root`. Vsftpd and OpenSsh are processes, so
they can be paused and killed; the other two run in threads, where a test can give them quirks.
"""

import asyncio
import getpass
import os
import subprocess
import threading
from pathlib import Path

import asyncssh
import pytest
from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import FTPHandler, TLS_FTPHandler
from pyftpdlib.ioloop import IOLoop
from pyftpdlib.servers import FTPServer

from batonflow.schemas.connections import Connection
from tests.support.certificates import authority_pem, write_server_pem
from tests.support.programs import require
from tests.support.servers import HOST, Process, Server

USER = "settle"
PASSWORD = "s3cret-Pa55"


class FileServer(Server):
    def __init__(self):
        super().__init__()
        self.root = self.folder / "files"
        self.root.mkdir()
        self.fields = {}

    def connection(self, **changes) -> Connection:
        return Connection(**self.fields | changes)

    def stop(self):
        if self.process:
            self.kill()  # its sessions too


class _InThread(FileServer):
    def __init__(self):
        super().__init__()
        self._stopping = threading.Event()
        self._thread = None

    def _begin(self, serve):
        self._stopping.clear()
        self._thread = threading.Thread(target=serve, daemon=True)
        self._thread.start()

    def stop(self):
        self._stopping.set()
        if self._thread:
            self._thread.join()


class Vsftpd(FileServer):
    """`tls` is None, "explicit" or "implicit". With TLS, data connections must resume the control session."""

    def __init__(self, tls=None, **settings):
        self._program = require("vsftpd")
        super().__init__()
        (self.folder / "passwords").write_text(PASSWORD + "\n")
        # An anonymous login with a list of passwords needs neither root nor an account on the system.
        enabled = """listen run_as_launching_user anonymous_enable secure_email_list_enable write_enable
            anon_upload_enable anon_mkdir_write_enable anon_other_write_enable"""
        disabled = "background seccomp_sandbox isolate isolate_network anon_world_readable_only"
        self._settings = dict.fromkeys(enabled.split(), "YES") | dict.fromkeys(disabled.split(), "NO")
        self._settings |= {"listen_address": HOST, "listen_port": self.port, "anon_root": self.root}
        self._settings |= {"email_password_file": self.folder / "passwords", "delay_failed_login": 0}
        self.fields = {"url": f"{'ftps' if tls else 'ftp'}://anonymous@{HOST}:{self.port}", "password": PASSWORD}
        if tls:
            required = "ssl_enable allow_anon_ssl force_anon_data_ssl force_anon_logins_ssl require_ssl_reuse"
            self._settings |= dict.fromkeys([*required.split(), "strict_ssl_read_eof"], "YES")
            self._settings["implicit_ssl"] = "YES" if tls == "implicit" else "NO"
            self._settings |= {"rsa_cert_file": write_server_pem(self.folder / "server.pem"), "ssl_ciphers": "HIGH"}
            self.fields |= {"ca_certificate": authority_pem(), "implicit_tls": tls == "implicit"}
        self._settings |= settings

    def start(self):
        file = self.folder / "vsftpd.conf"
        file.write_text("".join(f"{name}={value}\n" for name, value in self._settings.items()))
        self.process = Process([self._program, file], self.folder / "log")
        self.process.wait_for_port(self.port)


class PureFtpd(FileServer):
    """Debian cannot install it beside vsftpd, so `make test` only unpacks it. It runs only as root."""

    PROGRAM = Path(__file__).parents[2] / "build/pure-ftpd/usr/sbin/pure-ftpd"

    def __init__(self):
        if os.geteuid() != 0 or not self.PROGRAM.exists():
            pytest.skip("Pure-FTPd needs root, and `make build/pure-ftpd`")
        super().__init__()
        self.root.chmod(0o777)
        self.fields = {"url": f"ftp://{USER}@{HOST}:{self.port}", "password": PASSWORD}

    def start(self):
        users = self.folder / "users.pdb"
        account = ["useradd", USER, "-u", "nobody", "-d", self.root, "-f", self.folder / "users", "-F", users, "-m"]
        pure_pw = self.PROGRAM.parents[1] / "bin/pure-pw"
        subprocess.run([pure_pw, *account], input=f"{PASSWORD}\n" * 2, text=True, check=True, capture_output=True)
        options = ["-S", f"{HOST},{self.port}", "-l", f"puredb:{users}", "-g", self.folder / "pid", "-E", "-H"]
        self.process = Process([self.PROGRAM, *options, "-f", "none"], self.folder / "log")
        self.process.wait_for_port(self.port)


class OpenSsh(FileServer):
    """SFTP alone, for the current user with a throwaway key."""

    def __init__(self):
        self._program = require("sshd")
        super().__init__()
        self.host_keys = [asyncssh.generate_private_key(kind) for kind in ("ssh-ed25519", "ecdsa-sha2-nistp256")]
        self.user_key = asyncssh.generate_private_key("ssh-ed25519")
        self.fields = {
            "url": f"sftp://{getpass.getuser()}@{HOST}:{self.port}",
            "private_key": self.user_key.export_private_key().decode(),
            "host_key": self.host_keys[0].export_public_key().decode(),
        }

    def start(self):
        if os.geteuid() == 0:  # as root, sshd needs the empty folder that its service would have made
            Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
        self.user_key.write_public_key(self.folder / "authorized")
        lines = [
            f"ListenAddress {HOST}:{self.port}",
            f"AuthorizedKeysFile {self.folder / 'authorized'}",
            f"Subsystem sftp internal-sftp -d {self.root}",
            f"ForceCommand internal-sftp -d {self.root}",
            "AuthenticationMethods publickey",
            "DisableForwarding yes",
            "StrictModes no",
            "PidFile none",
        ]
        for number, key in enumerate(self.host_keys):
            file = self.folder / f"host-key-{number}"
            file.touch(0o600)
            key.write_private_key(file)
            lines.append(f"HostKey {file}")
        (self.folder / "sshd.conf").write_text("\n".join(lines) + "\n")
        self.process = Process([self._program, "-D", "-e", "-f", self.folder / "sshd.conf"], self.folder / "log")
        self.process.wait_for_port(self.port)


def without(*commands):
    """For Pyftpdlib's `proto_cmds`."""
    return {name: spec for name, spec in FTPHandler.proto_cmds.items() if name not in commands}


class Pyftpdlib(_InThread):
    """Keyword arguments become attributes of its handler class, such as `encoding` or an `ftp_STOR` method."""

    def __init__(self, tls=False, permissions="elradfmw", **handler_attributes):
        super().__init__()
        authorizer = DummyAuthorizer()
        authorizer.add_user(USER, PASSWORD, str(self.root), perm=permissions)
        attributes = {"authorizer": authorizer, "auth_failed_timeout": 0.001}
        self.fields = {"url": f"{'ftps' if tls else 'ftp'}://{USER}@{HOST}:{self.port}", "password": PASSWORD}
        if tls:
            attributes |= {"certfile": write_server_pem(self.folder / "server.pem"), "ssl_context": None}
            attributes |= {"tls_control_required": True, "tls_data_required": True}
            self.fields["ca_certificate"] = authority_pem()
        self.handler = type("Handler", (TLS_FTPHandler if tls else FTPHandler,), attributes | handler_attributes)

    def start(self):
        server = FTPServer((HOST, self.port), self.handler, ioloop=IOLoop())

        def serve():
            while not self._stopping.is_set():
                server.ioloop.loop(timeout=0.01, blocking=False)
            server.close_all()

        self._begin(serve)


class _PasswordLogin(asyncssh.SSHServer):
    def password_auth_supported(self):
        return True

    def validate_password(self, username, password):
        return (username, password) == (USER, PASSWORD)


class AsyncSsh(_InThread):
    """SFTP with a password. Keyword arguments become methods of its SFTPServer class."""

    def __init__(self, **methods):
        super().__init__()
        self._sftp = type("Sftp", (asyncssh.SFTPServer,), methods)
        self._key = asyncssh.generate_private_key("ssh-ed25519")
        url = f"sftp://{USER}@{HOST}:{self.port}"
        self.fields = {"url": url, "password": PASSWORD, "host_key": self._key.get_fingerprint()}

    def start(self):
        listening = threading.Event()

        async def serve():
            server = await asyncssh.listen(
                HOST,
                self.port,
                server_factory=_PasswordLogin,
                server_host_keys=[self._key],
                sftp_factory=lambda channel: self._sftp(channel, chroot=bytes(self.root)),
                gss_host=None,
            )
            listening.set()
            while not self._stopping.is_set():
                await asyncio.sleep(0.01)
            server.close()

        self._begin(lambda: asyncio.run(serve()))
        if not listening.wait(30):
            raise RuntimeError("the SFTP server did not start")


SERVERS = {
    "vsftpd": Vsftpd,
    "vsftpd-tls": lambda: Vsftpd("explicit"),
    "vsftpd-implicit-tls": lambda: Vsftpd("implicit"),
    "pyftpdlib": Pyftpdlib,
    "pyftpdlib-tls": lambda: Pyftpdlib(tls=True),
    "openssh": OpenSsh,
    "asyncssh": AsyncSsh,
}
