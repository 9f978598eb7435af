"""Uploads to accounts that may not rename, and to servers that forbid some names."""

import os

import msgspec
import pytest
from pyftpdlib.filesystems import AbstractedFS

from batonflow.connectors.base import TaskFailed
from batonflow.connectors.ftp import find_remote
from batonflow.schemas.connections import Connection
from tests.support.ftp_servers import SERVERS, Pyftpdlib, Vsftpd
from tests.support.transfers import FtpNode, read_tree, write_tree


@pytest.fixture
def node(tmp_path):
    node = FtpNode(tmp_path)
    write_tree(node.folder, {"a.csv": b"new"})
    return node


@pytest.mark.parametrize("kind", ["vsftpd", "openssh"])
@pytest.mark.parametrize("pattern", ["none", "{name}.part", "tmp_{id}"])
async def test_every_kind_of_temporary_name_delivers_the_file(node, kind, pattern):
    with SERVERS[kind]() as server:
        write_tree(server.root, {"a.csv": b"yesterday"})
        await node.copy(server.connection(temporary_name=pattern), "upload", "a.csv", attempt=2)
        assert read_tree(server.root) == {"a.csv": b"new"}


@pytest.mark.parametrize(
    ("rule", "pattern", "advice"),
    [
        ({"cmds_denied": "RNFR,RNTO"}, "none", "may not rename, set the connection's `temporary_name` to none$"),
        ({"deny_file": "*.batonflow*"}, "{name}.part", "`temporary_name` to another pattern.* or to none$"),
    ],
)
async def test_a_refusal_points_to_the_setting_and_leaves_nothing(node, rule, pattern, advice):
    with Vsftpd(**rule) as server:
        write_tree(server.root, {"a.csv": b"old"})
        with pytest.raises(TaskFailed, match=advice):
            await node.copy(server.connection(), "upload", "a.csv")
        assert read_tree(server.root) == {"a.csv": b"old"}
        await node.copy(server.connection(temporary_name=pattern), "upload", "a.csv")
        assert read_tree(server.root) == {"a.csv": b"new"}


async def test_a_file_that_cannot_be_removed_is_named(node):
    with Pyftpdlib(permissions="elw") as server, pytest.raises(TaskFailed, match=r"/a\.csv\.part could not be removed"):
        await node.copy(server.connection(temporary_name="{name}.part"), "upload", "a.csv")


async def test_with_none_a_half_file_is_removed_and_an_untouched_one_is_not(node):
    with Pyftpdlib(on_file_received=lambda self, path: os.truncate(path, 1)) as server:
        with pytest.raises(TaskFailed, match="1 of its 3 bytes"):
            await node.copy(server.connection(temporary_name="none"), "upload", "a.csv")
        assert read_tree(server.root) == {}
    with Pyftpdlib(permissions="elrd") as server:
        write_tree(server.root, {"a.csv": b"old"})
        with pytest.raises(TaskFailed, match="refused to store"):
            await node.copy(server.connection(temporary_name="none"), "upload", "a.csv")
        assert read_tree(server.root) == {"a.csv": b"old"}


async def test_a_file_that_was_set_aside_is_put_back(node):
    class Picky(AbstractedFS):
        def rename(self, old, new):
            if old.endswith(".part"):
                raise PermissionError(13, "Permission denied")
            super().rename(old, new)

    with Pyftpdlib(abstracted_fs=Picky) as server:
        write_tree(server.root, {"a.csv": b"old"})
        with pytest.raises(TaskFailed, match="refused to rename"):
            await node.copy(server.connection(), "upload", "a.csv")
        assert read_tree(server.root) == {"a.csv": b"old"}


async def test_unfinished_files_are_not_found_and_finished_ones_are_not_overwritten(node):
    with Pyftpdlib() as server:
        connection = server.connection(temporary_name="_{name}")
        write_tree(server.root, {"in/a.csv": b"1", "in/_b.csv": b"2"})
        assert [file.name for file in await find_remote(connection, "in/*.csv")] == ["a.csv"]
        write_tree(node.folder, {"_a.csv": b"other"})
        with pytest.raises(TaskFailed, match=r"would overwrite /_a\.csv"):
            await node.copy(connection, "upload", "*.csv")
        assert (server.root / "_a.csv").read_bytes() == b"other"


@pytest.mark.parametrize("pattern", ["{name}", ".tmp", "*.tmp", "${name}.tmp", "tmp/{name}", "{file}.{id}"])
def test_a_pattern_that_cannot_work_is_refused(pattern):
    with pytest.raises(msgspec.ValidationError, match="`temporary_name` is none, or"):
        msgspec.convert({"url": "ftp://host", "temporary_name": pattern}, Connection)
