"""What holds on every kind of file server."""

import os
import random
import shutil
from datetime import UTC, datetime

import asyncssh
import pytest

from batonflow.connectors.base import TaskFailed
from batonflow.connectors.ftp import find_remote
from tests.support.ftp_servers import PASSWORD, SERVERS, Pyftpdlib
from tests.support.tasks import logged
from tests.support.transfers import FtpNode, both_ways, read_tree, write_tree


@pytest.fixture(scope="module", params=SERVERS)
def running_server(request):
    with SERVERS[request.param]() as server:
        yield server


@pytest.fixture
def server(running_server):
    shutil.rmtree(running_server.root)
    running_server.root.mkdir()
    return running_server


@pytest.fixture
def node(tmp_path):
    return FtpNode(tmp_path)


@both_ways
async def test_a_file_replaces_the_one_of_its_name_byte_for_byte(server, node, action):
    source, target = node.ends(server, action)
    content = random.Random(1).randbytes(5_000_003)
    write_tree(source, {"f.bin": content})
    write_tree(target, {"out/new.bin": b"yesterday"})
    result = await node.copy(server.connection(), action, "f.bin", "out/new.bin")
    assert read_tree(target) == {"out/new.bin": content}
    assert result["bytes"] == len(content)
    assert [path.endswith("/out/new.bin") for path in result["files"]] == [True]
    assert "f.bin" in logged(node.task)


@both_ways
async def test_p4_an_empty_flag_file_goes_into_a_folder_under_its_own_name(server, node, action):
    source, target = node.ends(server, action)
    write_tree(source, {".ok": b""})
    (target / "there").mkdir()
    for folder in ("", "there", "new/deep/"):
        await node.copy(server.connection(), action, ".ok", folder)
    assert read_tree(target) == {".ok": b"", "there/.ok": b"", "new/deep/.ok": b""}


@both_ways
async def test_a_folder_arrives_whole_with_every_name_intact(server, node, action):
    source, target = node.ends(server, action)
    names = [".hidden", "对账单.txt", "a  b.txt", "-la", "{x}[1]/${y} <i>'\";.csv", "sub/deep/a -> b", "Jan 4 2027 x"]
    write_tree(source / "in", {name: name.encode() for name in names})
    await node.copy(server.connection(), action, "in", "pub/deep/t")
    assert read_tree(target) == {f"pub/deep/t/{name}": name.encode() for name in names}


@both_ways
async def test_a_pattern_keeps_the_layout_below_its_fixed_folder(server, node, action):
    source, target = node.ends(server, action)
    write_tree(source, dict.fromkeys(["in/sh/a.csv", "in/sz/b.csv", "in/sz/b.txt", "in/hk/c.csv", "in/d.csv"], b"1"))
    result = await node.copy(server.connection(), action, "in/s?/*.csv", "out")
    assert read_tree(target) == {"out/sh/a.csv": b"1", "out/sz/b.csv": b"1"}
    assert result["bytes"] == 2


@both_ways
async def test_nothing_to_transfer_fails_unless_the_node_allows_it(server, node, action):
    for source in ("absent.csv", "*.csv", "no/folder/*"):
        with pytest.raises(TaskFailed, match=r'"exchange".*no file matches') as failure:
            await node.copy(server.connection(), action, source)
        assert failure.value.code == "file_not_found"
    assert await node.copy(server.connection(), action, "*.csv", missing_ok=True) == {"files": [], "bytes": 0}


async def test_finding_gives_exact_sizes_and_times_and_nothing_for_what_is_absent(server):
    write_tree(server.root, {"in/a.csv": b"123", "in/b.txt": b"", "in/.batonflow-1.part": b""})
    (server.root / "in/latest.csv").symlink_to("a.csv")
    modified = datetime(2025, 9, 30, 7, 30, 41, tzinfo=UTC)
    os.utime(server.root / "in/a.csv", (0, modified.timestamp()))
    found = await find_remote(server.connection(), "in/*.csv")
    assert [(file.name, file.size, file.modified) for file in found] == [
        ("a.csv", 3, modified),
        ("latest.csv", 3, modified),
    ]
    assert await find_remote(server.connection(), "in/a.csv") == found[:1]
    assert [file.name for file in await find_remote(server.connection(), "in")] == ["a.csv", "b.txt", "latest.csv"]
    for absent in ("in/c.csv", "out/a.csv", "in/a.csv/x", "/no-such-file"):
        assert await find_remote(server.connection(), absent) == []


async def test_wrong_credentials_are_an_error_and_never_an_absent_file(server, node):
    wrong = {"password": "wrong-" + PASSWORD}
    if "private_key" in server.fields:
        wrong = {"private_key": asyncssh.generate_private_key("ssh-ed25519").export_private_key().decode()}
    with pytest.raises(TaskFailed, match=r'"exchange" .*refused to log in') as failure:
        await find_remote(server.connection(**wrong), "a.csv", "exchange")
    assert failure.value.code == "login_failed"
    assert PASSWORD not in str(failure.value)
    with pytest.raises(TaskFailed, match="refused to log in"):
        await node.connector.test(server.connection(**wrong))


async def test_the_connection_test_lists_the_login_folder(server, node):
    write_tree(server.root, {"a": b"", "b/c": b""})
    assert (await node.connector.test(server.connection())).endswith(": 2")


@both_ways
async def test_a_linked_subfolder_is_never_left_out_in_silence(server, node, action):
    source, target = node.ends(server, action)
    write_tree(source, {"in/a.csv": b"1", "elsewhere/b.csv": b"2"})
    (source / "in/sz").symlink_to("../elsewhere")
    if action == "download" and isinstance(server, Pyftpdlib):  # it lists a link as the folder itself
        await node.copy(server.connection(), action, "in", "out")
        assert read_tree(target / "out") == {"a.csv": b"1", "sz/b.csv": b"2"}
        return
    with pytest.raises(TaskFailed, match=r"in/sz is a link to a folder .*in/\*/\* follows links"):
        await node.copy(server.connection(), action, "in", "out")
    await node.copy(server.connection(), action, "in/*/*", "out")
    assert read_tree(target / "out") == {"sz/b.csv": b"2"}


async def test_a_link_within_a_folder_repeats_no_file(server):
    if isinstance(server, Pyftpdlib):
        pytest.skip("it lists a link as the folder itself")
    write_tree(server.root, {"in/20270104/a.csv": b"1"})
    (server.root / "in/latest").symlink_to("20270104")
    assert [file.name for file in await find_remote(server.connection(), "in")] == ["20270104/a.csv"]
