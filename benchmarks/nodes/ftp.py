"""Compare the ftp node with its bare library on one large file. Prints one JSON line for each case.

    python benchmarks/nodes/ftp.py [--megabytes N] [--repeats N] [--case NAME]...

It starts its own vsftpd and OpenSSH. The bare libraries are aioftp, ftplib for FTPS (aioftp's FTPS hangs on vsftpd)
and asyncssh. Both sides log in, copy, and sync a download to disk.
"""

import argparse
import ftplib
import os
import ssl
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import aioftp
import asyncssh

from batonflow.connectors import load_connector
from batonflow.connectors.base import ConnectorSettings
from batonflow.schemas.nodes.ftp import FtpInputs
from benchmarks.nodes.side_by_side import compare
from tests.support.ftp_servers import SERVERS
from tests.support.tasks import make_task

SERVER_FOR = {"ftp": "vsftpd", "ftps": "vsftpd-tls", "sftp": "openssh"}
CASES = [f"{scheme}-{action}" for scheme in SERVER_FOR for action in ("upload", "download")]
BLOCK = 1024 * 1024


def remote_name(action, local):
    """Each upload is to a new name. Renaming over an old file makes ext4 flush the new one first."""
    return f"{local.name}-{os.getpid()}" if action == "upload" else local.name


async def with_node(connection, action, local):
    inputs = FtpInputs(connection="bench", action=action, local=str(local), remote=remote_name(action, local))
    connector = load_connector("ftp", ConnectorSettings(local.parent))
    await connector.run(make_task(inputs, local.parent, connection=connection))


async def bare_ftp(connection, url, action, local):
    async with aioftp.Client.context(url.hostname, url.port, url.username, connection.password) as client:
        if action == "upload":
            await client.upload(local, remote_name(action, local), write_into=True, block_size=BLOCK)
        else:
            await client.download(local.name, local, write_into=True, block_size=BLOCK)


class ResumingFtps(ftplib.FTP_TLS):
    def ntransfercmd(self, cmd, rest=None):
        link, size = ftplib.FTP.ntransfercmd(self, cmd, rest)
        return self.context.wrap_socket(link, server_hostname=self.host, session=self.sock.session), size


async def bare_ftps(connection, url, action, local):
    with ResumingFtps(context=ssl.create_default_context(cadata=connection.ca_certificate)) as client:
        client.connect(url.hostname, url.port)
        client.auth()
        client.login(url.username, connection.password)
        client.prot_p()
        with local.open("rb" if action == "upload" else "wb") as file:
            if action == "upload":
                client.storbinary(f"STOR {remote_name(action, local)}", file, BLOCK)
            else:
                client.retrbinary(f"RETR {local.name}", file.write, BLOCK)


async def bare_sftp(connection, url, action, local):
    options = {
        "username": url.username,
        "client_keys": [asyncssh.import_private_key(connection.private_key)],
        "known_hosts": ([asyncssh.import_public_key(connection.host_key)], [], []),
        "config": None,
        "agent_path": None,
    }
    async with asyncssh.connect(url.hostname, url.port, **options) as ssh, ssh.start_sftp_client() as sftp:
        await (sftp.put(local, remote_name(action, local)) if action == "upload" else sftp.get(local.name, local))


async def with_library(connection, action, local):
    url = urlsplit(connection.url)
    await {"ftp": bare_ftp, "ftps": bare_ftps, "sftp": bare_sftp}[url.scheme](connection, url, action, local)
    if action == "download":
        with local.open("rb") as file:
            os.fsync(file.fileno())


def run_case(case, megabytes, repeats):
    scheme, action = case.split("-")
    with SERVERS[SERVER_FOR[scheme]]() as server, tempfile.TemporaryDirectory() as name:
        folder, block = Path(name), os.urandom(1_000_000)
        source = folder if action == "upload" else server.root
        (source / "small").write_bytes(block)
        with (source / "large").open("wb") as file:
            file.writelines([block] * megabytes)
            os.fsync(file.fileno())
        compare(
            {"case": case, "megabytes": megabytes},
            with_node,
            with_library,
            warm_up=(server.connection(), action, folder / "small"),
            arguments=(server.connection(), action, folder / "large"),
            repeats=repeats,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--case", action="append", choices=CASES)
    options = parser.parse_args()
    for case in options.case or CASES:
        run_case(case, options.megabytes, options.repeats)
