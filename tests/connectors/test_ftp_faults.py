"""Broken links, silent servers, odd servers and wrong settings."""

import asyncio
import io
import os
import socket
import subprocess
import threading

import asyncssh
import pytest
from pyftpdlib.filesystems import AbstractedFS
from pyftpdlib.handlers import FTPHandler

from batonflow.connectors.base import TaskFailed
from batonflow.connectors.ftp import find_remote
from batonflow.schemas.connections import Connection
from tests.support.ftp_servers import PASSWORD, SERVERS, AsyncSsh, OpenSsh, Pyftpdlib, Vsftpd, without
from tests.support.programs import require
from tests.support.servers import HOST, free_port
from tests.support.transfers import FtpNode, both_ways, read_tree, write_tree

real_servers = pytest.mark.parametrize("kind", ["vsftpd", "vsftpd-tls", "openssh"])


@pytest.fixture
def node(tmp_path):
    return FtpNode(tmp_path)


async def begin_long_transfer(node, server, action, **changes):
    """Start replacing `big`, and return once part of it has arrived."""
    source, target = node.ends(server, action)
    write_tree(target, {"big": b"yesterday"})
    with (source / "big").open("wb") as sparse:
        sparse.truncate(1024**3)
    transfer = asyncio.create_task(node.copy(server.connection(**changes), action, "big"))
    while not any(part.stat().st_size for part in target.glob(".*.part")):
        assert not transfer.done(), transfer.result()
        await asyncio.sleep(0.001)
    return transfer, source, target


@real_servers
@both_ways
async def test_p1_a_dropped_link_keeps_the_old_file_and_the_retry_leaves_no_litter(node, kind, action):
    with SERVERS[kind]() as server:
        transfer, source, target = await begin_long_transfer(node, server, action)
        server.kill()
        with pytest.raises(TaskFailed, match=f'"exchange".*cannot {action} .*big'):
            await transfer
        assert (target / "big").read_bytes() == b"yesterday"
        server.start()
        write_tree(source, {"big": b"today"})
        await node.copy(server.connection(), action, "big", attempt=2)
        assert read_tree(target) == {"big": b"today"}


@real_servers
@both_ways
async def test_a_stopped_transfer_removes_its_temporary_file(node, kind, action):
    with SERVERS[kind]() as server:
        transfer, _, target = await begin_long_transfer(node, server, action)
        transfer.cancel()
        with pytest.raises(asyncio.CancelledError):
            await transfer
        assert read_tree(target) == {"big": b"yesterday"}


@pytest.mark.parametrize("kind", ["vsftpd-tls", "openssh"])
@both_ways
async def test_p4_a_server_that_goes_silent_fails_at_the_timeout(node, kind, action):
    with SERVERS[kind]() as server:
        transfer, _, target = await begin_long_transfer(node, server, action, timeout=2)
        server.pause()
        with pytest.raises(TaskFailed, match="silent for 2 s"):
            await transfer
        assert (target / "big").read_bytes() == b"yesterday"


async def test_p4_a_data_connection_that_never_opens_fails(node):
    with socket.create_server((HOST, 0)) as deaf:
        for port, cause in [(deaf.getsockname()[1], "silent for 1 s"), (free_port(), "cannot open a data connection")]:
            with Pyftpdlib(ftp_EPSV=lambda self, line, port=port: self.respond(f"229 ok (|||{port}|)")) as server:
                write_tree(server.root, {"a": b"1"})
                with pytest.raises(TaskFailed, match=cause):
                    await node.copy(server.connection(timeout=1), "download", "a")
    assert read_tree(node.folder) == {}


@pytest.mark.parametrize("scheme", ["ftp", "sftp"])
async def test_an_unreachable_or_mute_server_is_an_error(scheme):
    with socket.create_server((HOST, 0)) as mute:
        for port, cause in [(free_port(), "Connection refused"), (mute.getsockname()[1], "silent for 1 s")]:
            with pytest.raises(TaskFailed, match=f"cannot connect: .*{cause}") as failure:
                await find_remote(Connection(url=f"{scheme}://u:{PASSWORD}@{HOST}:{port}", timeout=1), "a")
            assert PASSWORD not in str(failure.value)


async def test_a_listing_that_stalls_fails_at_the_timeout():
    async def scandir(self, path):
        await asyncio.sleep(60)
        yield

    with AsyncSsh(scandir=scandir) as server, pytest.raises(TaskFailed, match="silent for 1 s"):
        await find_remote(server.connection(timeout=1), "*")


async def test_a_listing_under_way_does_not_hold_up_an_exit():
    asked = threading.Event()

    async def scandir(self, path):
        asked.set()
        await asyncio.sleep(60)
        yield

    with AsyncSsh(scandir=scandir) as server:
        looking = asyncio.create_task(find_remote(server.connection(), "*"))
        assert await asyncio.to_thread(asked.wait, 30)
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        assert looking in tasks
        for task in tasks:  # as a loop does when it closes
            task.cancel()
        _, stuck = await asyncio.wait(tasks, timeout=20)
        assert not stuck


@both_ways
async def test_p1_a_short_copy_that_the_server_calls_complete_is_caught(node, action):
    class Short(AbstractedFS):
        def open(self, filename, mode):
            if "w" in mode:
                return super().open(filename, mode)
            half = io.BytesIO(b"12")
            half.name = filename
            return half

    quirk = {"on_file_received": lambda self, path: os.truncate(path, 2)}
    with Pyftpdlib(abstracted_fs=Short, use_sendfile=False, **quirk) as server:
        source, target = node.ends(server, action)
        write_tree(source, {"a": b"1234"})
        with pytest.raises(TaskFailed, match="2 of its 4 bytes arrived"):
            await node.copy(server.connection(), action, "a")
        assert read_tree(target) == {}


async def test_a_file_that_grows_meanwhile_is_not_delivered(node):
    with Pyftpdlib(on_file_sent=lambda self, path: os.truncate(path, 9)) as server:
        write_tree(server.root, {"a": b"1234"})
        with pytest.raises(TaskFailed, match="still being written"):
            await node.copy(server.connection(), "download", "a")
    assert read_tree(node.folder) == {}


@pytest.mark.parametrize("kind", ["vsftpd", "openssh", "pyftpdlib"])
@pytest.mark.parametrize(("encoding", "name"), [("gbk", "对账单.txt"), ("cp1251", "отчёт.txt")])
async def test_p2_names_are_in_the_encoding_of_the_connection(node, kind, encoding, name):
    # pyftpdlib turns the names on its disk into the wire's encoding; the others send their bytes.
    converts = kind == "pyftpdlib"
    on_disk = name if converts else os.fsdecode(name.encode(encoding))
    with Pyftpdlib(encoding=encoding) if converts else SERVERS[kind]() as server:
        write_tree(server.root, {on_disk: b"1", "plain.csv": b"2"})
        await node.copy(server.connection(encoding=encoding), "download", "*.txt")
        await node.copy(server.connection(encoding=encoding), "upload", name, "back/")
        assert read_tree(server.root / "back") == {on_disk: b"1"}
        await node.copy(server.connection(), "download", "*.csv")
        with pytest.raises(TaskFailed, match="set the connection's `encoding`"):
            await node.copy(server.connection(), "download", "*.txt")
    assert read_tree(node.folder) == {name: b"1", "plain.csv": b"2"}


async def test_p3_an_untrusted_certificate_or_a_server_without_tls_gets_no_password(node):
    with Vsftpd("explicit") as server, pytest.raises(TaskFailed, match=r"not trusted.*`ca_certificate`"):
        await node.connector.test(server.connection(ca_certificate=None))
    logins = []
    with Pyftpdlib(on_login=lambda self, user: logins.append(user)) as server:
        url = server.fields["url"].replace("ftp:", "ftps:")
        with pytest.raises(TaskFailed, match="refused to start TLS"):
            await node.connector.test(server.connection(url=url))
    assert logins == []


async def test_the_host_key_is_checked_and_the_error_shows_what_to_set(node):
    with OpenSsh() as server:
        stranger = asyncssh.generate_private_key("ssh-ed25519")
        for host_key in (None, stranger.get_fingerprint(), stranger.export_public_key().decode()):
            with pytest.raises(TaskFailed, match="`host_key`") as failure:
                await node.connector.test(server.connection(host_key=host_key))
            assert failure.value.code == "host_key_rejected"
        shown = next(word for word in str(failure.value).split() if word.startswith("SHA256:"))
        keys = [key.export_public_key().decode() for key in server.host_keys]
        fingerprints = [f"256 {key.get_fingerprint()} server (key)" for key in server.host_keys]
        for host_key in (shown, *fingerprints, *keys, f"[{HOST}]:{server.port} {keys[1]}"):
            assert "Logged in" in await node.connector.test(server.connection(host_key=host_key))


async def test_an_encrypted_key_takes_the_password_as_its_passphrase(node):
    with OpenSsh() as server:
        key = server.user_key.export_private_key("pkcs8-pem", PASSWORD).decode()
        assert "Logged in" in await node.connector.test(server.connection(private_key=key, password=PASSWORD))
        with pytest.raises(TaskFailed, match="`private_key` cannot be read"):
            await node.connector.test(server.connection(private_key=key))


async def test_a_key_from_ssh_keygen_may_have_a_passphrase(node, tmp_path):
    file = tmp_path / "key"
    subprocess.run([require("ssh-keygen"), "-q", "-t", "ed25519", "-a", "2", "-N", PASSWORD, "-f", file], check=True)
    with OpenSsh() as server:
        (server.folder / "authorized").write_text(file.with_suffix(".pub").read_text())
        for key in (file.read_text(), file.read_text().replace("\n", "\r\n")):
            assert "Logged in" in await node.connector.test(server.connection(private_key=key, password=PASSWORD))
        with pytest.raises(TaskFailed, match="Incorrect passphrase"):
            await node.connector.test(server.connection(private_key=key, password="wrong"))


@pytest.mark.parametrize("name", ["../escaped", "sub/../../escaped", "{outside}/escaped"])
async def test_a_listed_name_cannot_climb_out_of_the_target(node, tmp_path, name):
    name = name.format(outside=tmp_path).encode()

    class Climbing(AbstractedFS):
        def format_mlsx(self, *arguments, **options):
            yield b"type=file;size=1; " + name + b"\r\n"

    async def scandir(self, path):
        yield asyncssh.SFTPName(name, attrs=asyncssh.SFTPAttrs(size=1, permissions=0o100644))

    for start in (lambda: Pyftpdlib(abstracted_fs=Climbing), lambda: AsyncSsh(scandir=scandir)):
        with start() as server:
            write_tree(server.root, {"escaped": b"1", "in/x": b"1"})
            with pytest.raises(TaskFailed, match="not a plain file name"):
                await node.copy(server.connection(), "download", "in")
    assert read_tree(tmp_path) == {}


async def test_a_line_break_in_a_path_is_no_second_command(node):
    with Pyftpdlib() as server:
        write_tree(server.root, {"keep": b"1"})
        with pytest.raises(TaskFailed, match="line break"):
            await node.copy(server.connection(), "download", "x\r\nDELE keep")
        assert read_tree(server.root) == {"keep": b"1"}


@both_ways
async def test_an_old_server_with_only_pasv_and_plain_list_works(node, action):
    with Pyftpdlib(proto_cmds=without("EPSV", "MLSD", "MLST", "SIZE", "MDTM", "OPTS")) as server:
        source, target = node.ends(server, action)
        write_tree(source, {"in/a": b"1", "b": b"22"})
        await node.copy(server.connection(), action, "in", "out")
        await node.copy(server.connection(), action, "b")
        assert read_tree(target) == {"out/a": b"1", "b": b"22"}


async def test_a_server_that_will_not_rename_onto_a_file_still_gets_it_replaced(node):
    class Windows(AbstractedFS):
        def rename(self, old, new):
            os.link(old, new)
            os.unlink(old)

    def posix_rename(self, old, new):
        raise asyncssh.SFTPOpUnsupported("no")

    write_tree(node.folder, {"a": b"new"})
    for start in (
        lambda: Pyftpdlib(abstracted_fs=Windows),
        lambda: Pyftpdlib(abstracted_fs=Windows, proto_cmds=without("SIZE")),
        lambda: AsyncSsh(posix_rename=posix_rename),
    ):
        with start() as server:
            write_tree(server.root, {"a": b"old"})
            await node.copy(server.connection(), "upload", "a")
            assert read_tree(server.root) == {"a": b"new"}


async def test_short_sftp_reads_lose_nothing(node):
    def read(self, file, offset, size):
        return asyncssh.SFTPServer.read(self, file, offset, min(size, 10_000))

    content = bytes(range(251)) * 2500
    with AsyncSsh(read=read) as server:
        write_tree(server.root, {"a": content})
        await node.copy(server.connection(), "download", "a")
    assert read_tree(node.folder) == {"a": content}


async def test_a_drop_box_takes_uploads_and_a_forbidden_listing_is_not_an_empty_one(node):
    write_tree(node.folder, {"a": b"1"})
    with Pyftpdlib(permissions="efw") as server:
        await node.copy(server.connection(), "upload", "a")
        assert read_tree(server.root) == {"a": b"1"}
        with pytest.raises(TaskFailed, match="refused to list"):
            await find_remote(server.connection(), "*")
    with Pyftpdlib(permissions="elrdw") as server:
        with pytest.raises(TaskFailed, match="refused to rename"):
            await node.copy(server.connection(), "upload", "a")
        assert read_tree(server.root) == {}


async def test_relative_paths_start_at_the_folder_in_the_url(node):
    with Pyftpdlib() as server:
        write_tree(server.root, {"in/a": b"1", "b": b"2"})
        connection = server.connection(url=server.fields["url"] + "/in")
        await node.copy(connection, "download", "a")
        await node.copy(connection, "download", "/b")
        with pytest.raises(TaskFailed, match="folder /out cannot be opened"):
            await find_remote(server.connection(url=server.fields["url"] + "/out"), "a")
    assert read_tree(node.folder) == {"a": b"1", "b": b"2"}


async def test_a_password_that_the_server_echoes_is_masked(node):
    echoing = Pyftpdlib(ftp_PASS=lambda self, line: self.respond(f"530 {line} is wrong"))
    with echoing as server, pytest.raises(TaskFailed, match=r"530 \*+ is wrong"):
        await node.connector.test(server.connection())


async def test_sessions_stay_within_the_pool_size(node):
    open_sessions, most = set(), []

    def on_login(self, user):
        open_sessions.add(self)
        most.append(len(open_sessions))

    def rename(self, path):
        open_sessions.discard(self)
        return FTPHandler.ftp_RNTO(self, path)

    write_tree(node.folder, {"a": b"1"})
    with Pyftpdlib(on_login=on_login, ftp_RNTO=rename) as server:
        connection = server.connection(pool_size=2)
        await asyncio.gather(*(node.copy(connection, "upload", "a", f"new/{number}/") for number in range(6)))
        assert len(read_tree(server.root)) == 6
    assert max(most) <= 2


@pytest.mark.parametrize(
    ("changes", "inputs", "cause"),
    [
        ({"url": f"smtp://{HOST}"}, {}, "needs a URL like ftp://"),
        ({"url": f"ftp://u:{PASSWORD}/x@{HOST}"}, {}, "needs a URL like ftp://"),
        ({"encoding": "gbx"}, {}, "no known encoding"),
        ({"encoding": "cp1251"}, {"remote": "对账单"}, "cannot be written in cp1251"),
        ({}, {"remote": ""}, "path of the files is empty"),
        ({}, {"local": "*.csv"}, "must be a file or a folder"),
    ],
)
async def test_bad_settings_name_their_cause(node, changes, inputs, cause):
    with Pyftpdlib() as server, pytest.raises(TaskFailed, match=cause) as failure:
        await node.run(server.connection(**changes), "download", **{"remote": "a"} | inputs)
    assert PASSWORD not in str(failure.value)
