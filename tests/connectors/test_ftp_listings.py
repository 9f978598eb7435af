"""A listing is whole or an error, whatever its form."""

import os

import pytest
from pyftpdlib.filesystems import AbstractedFS
from pyftpdlib.handlers import FTPHandler

from batonflow.connectors.base import TaskFailed
from batonflow.connectors.ftp import find_remote
from tests.support.ftp_servers import USER, PureFtpd, Pyftpdlib, without
from tests.support.transfers import FtpNode, read_tree, write_tree

FILES = {"in/a b.csv": b"1", "in/.hidden": b"22", "in/sub/c.csv": b"333"}


@pytest.fixture
def node(tmp_path):
    return FtpNode(tmp_path)


def listing_two(reply, *missing):
    """Lists two entries and ends with `reply`."""

    class FirstTwo(AbstractedFS):
        def listdir(self, path):
            return sorted(super().listdir(path))[:2]

    def process_command(self, command, *arguments, **options):
        self.listing = command in ("MLSD", "LIST", "NLST")
        FTPHandler.process_command(self, command, *arguments, **options)

    def respond(self, text, *arguments, **options):
        FTPHandler.respond(self, reply if text.startswith("226") and self.listing else text, *arguments, **options)

    quirks = {"process_command": process_command, "respond": respond}
    return Pyftpdlib(abstracted_fs=FirstTwo, proto_cmds=without(*missing), **quirks)


def listing_as(form, *missing):
    class Odd(AbstractedFS):
        def format_list(self, folder, names, ignore_err=True):
            for name in names:
                path = os.path.join(folder, name)
                kind = "*DIR" if os.path.isdir(path) else "*STMF"
                yield f"{form.format(name=name, kind=kind, size=os.path.getsize(path))}\r\n".encode()

    return Pyftpdlib(abstracted_fs=Odd, proto_cmds=without("MLSD", "MLST", *missing))


@pytest.mark.parametrize("missing", [(), ("MLSD",)])
async def test_a_truncated_listing_is_an_error_and_a_full_name_still_works(node, missing):
    with listing_two("226-Output truncated to 2 matches\r\n226 Done", *missing) as server:
        write_tree(server.root, {"a": b"1", "b": b"2", "c": b"3"})
        for pattern in ("c*", "*", "."):
            with pytest.raises(TaskFailed, match=r"cut the listing of .* short \(Output truncated"):
                await node.copy(server.connection(), "download", pattern, missing_ok=True)
            with pytest.raises(TaskFailed, match="cut the listing"):
                await find_remote(server.connection(), pattern)
        await node.copy(server.connection(), "download", "c")
        assert await find_remote(server.connection(), "d") == []
    assert read_tree(node.folder) == {"c": b"3"}


async def test_without_size_a_name_beyond_the_cut_is_not_called_absent():
    with listing_two("226 Output truncated to 2 matches", "SIZE") as server:
        write_tree(server.root, {"a": b"1", "b": b"2", "c": b"3"})
        with pytest.raises(TaskFailed, match="cut the listing"):
            await find_remote(server.connection(), "c")


async def test_a_folder_that_vsftpd_could_not_read_is_not_empty():
    unreadable = listing_two("226 Transfer done (but failed to open directory).", "MLSD")
    with unreadable as server, pytest.raises(TaskFailed, match=r"refused to list .*failed to open"):
        await find_remote(server.connection(), "*")


@pytest.mark.parametrize("missing", [(), ("SIZE",)])
@pytest.mark.parametrize("form", ["QSYS {size:>12} 09/30/25 15:30:00 {kind:<10} {name}", "{kind} {size}"])
async def test_an_unknown_form_is_read_through_the_standard_commands(node, form, missing):
    with listing_as(form, *missing) as server:
        write_tree(server.root, FILES)
        assert (await node.copy(server.connection(), "download", "in", "in"))["bytes"] == 6
        assert read_tree(node.folder) == FILES
        for pattern in ("in/*.csv", "in/a b.csv"):
            assert [(file.name, bool(file.modified)) for file in await find_remote(server.connection(), pattern)] == [
                ("a b.csv", True)
            ]
        assert await find_remote(server.connection(), "in/absent") == []
        await node.copy(server.connection(), "upload", "in", "back")
        assert read_tree(server.root / "back") == read_tree(server.root / "in")


async def test_a_forbidden_folder_in_an_unknown_form_is_not_an_empty_one():
    with listing_as("{kind} {name}") as server:
        write_tree(server.root, FILES)
        server.handler.authorizer.override_perm(USER, str(server.root / "in/sub"), "l")
        with pytest.raises(TaskFailed, match="refused to open /in/sub"):
            await find_remote(server.connection(), "in/sub/*.csv")


async def test_a_condition_cannot_watch_a_file_with_no_size_or_time():
    with listing_as("{kind} {name}", "SIZE", "MDTM") as server:
        write_tree(server.root, FILES)
        with pytest.raises(TaskFailed, match="neither the size nor the time"):
            await find_remote(server.connection(), "in/*.csv")


async def test_a_linked_file_is_not_skipped_by_a_server_without_size(node):
    with Pyftpdlib(proto_cmds=without("MLSD", "SIZE")) as server:
        write_tree(server.root, {"a.txt": b"1"})
        (server.root / "latest.csv").symlink_to("a.txt")
        await node.copy(server.connection(), "download", "*.csv")
    assert read_tree(node.folder) == {"latest.csv": b"1"}


async def test_pure_ftpd_copies_a_folder_and_hides_no_file_past_its_limit(node):
    with PureFtpd() as server:
        write_tree(node.folder, FILES)
        for _ in ("creates", "replaces"):
            await node.copy(server.connection(), "upload", "in", "in")
        await node.copy(server.connection(), "download", "in", "back/in")
        assert read_tree(server.root) == read_tree(node.folder / "back") == FILES

        write_tree(server.root, {f"many/{number:05}.csv": b"" for number in range(10_050)})
        for pattern in ("many", "many/10049*"):
            with pytest.raises(TaskFailed, match="cut the listing of /many short"):
                await node.copy(server.connection(), "download", pattern, missing_ok=True)
        assert [file.name for file in await find_remote(server.connection(), "many/10049.csv")] == ["10049.csv"]
        assert await find_remote(server.connection(), "many/absent.csv") == []
