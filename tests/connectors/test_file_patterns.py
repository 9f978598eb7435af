import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from batonflow.connectors.base import TaskFailed
from batonflow.connectors.file_patterns import Entry, FileError, find_local
from batonflow.connectors.ftp.listings import read_list_line, read_mlsd_line
from batonflow.schemas.nodes.ftp import FtpInputs
from tests.support.transfers import write_tree


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("*.csv", ["*.csv", "a.csv", "a[1].csv"]),
        ("a[1].*", ["a[1].csv"]),
        ("[*].csv", ["*.csv"]),
        ("[*].cs?", ["*.csv"]),
        (".*", [".h.csv"]),
        ("*/?.csv", ["sub/b.csv"]),
        ("sub/", ["b.csv"]),
        ("sub/b.csv", ["b.csv"]),
        ("A.*", []),
        ("absent/*", []),
        ("a.csv/*", []),
    ],
)
def test_patterns(tmp_path, pattern, names):
    folder = tmp_path / "what?"
    write_tree(folder, dict.fromkeys(["a.csv", "a[1].csv", "*.csv", ".h.csv", "sub/b.csv"], b"12"))
    assert [(file.name, file.size) for file in find_local(pattern, folder)] == [(name, 2) for name in names]


def test_a_walk_leaves_out_loops_pipes_and_broken_links(tmp_path):
    write_tree(tmp_path, {"a": b""})
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "broken").symlink_to("absent")
    os.mkfifo(tmp_path / "pipe")
    [found] = find_local(str(tmp_path))
    assert found.path == str(tmp_path / "a")
    assert found.modified.timestamp() == pytest.approx((tmp_path / "a").stat().st_mtime, abs=0.001)


def test_a_path_that_cannot_be_read_is_an_error_and_not_an_absent_file(tmp_path):
    (tmp_path / "self").symlink_to("self")
    with pytest.raises(TaskFailed, match=r"cannot read .*self"):
        find_local("self", tmp_path)


@pytest.mark.parametrize(
    ("line", "entry"),
    [
        ("total 12", None),
        ("-rw-r--r--    1 0        0              12 Jan 04 09:30 a b", Entry("a b", "file", 12)),
        ("drwxr-xr-x    2 0        0            4096 Jan 04 09:30 in", Entry("in", "folder", 4096)),
        ("-rw-r--r--    1 ftp      50           2025 Jan 04 09:30 a", Entry("a", "file", 2025)),
        ("-rwSr--r--+ 1 ftp domain users 7 Sep  3  2025 a", Entry("a", "file", 7)),
        ("drwxr-xr-x 2 ftp 4096 2025-09-30 15:30 in", Entry("in", "folder", 4096)),
        ("-rw-r--r-- 1 ftp ftp 5 9月 30日 15:30 a", Entry("a", "file", 5)),
        ("lrwxrwxrwx 1 0 0 5 Jan 04 09:30 latest -> a.csv", Entry("latest", "link", 5)),
        ("09-30-25  03:30PM                1,234 a b.txt", Entry("a b.txt", "file", 1234)),
        ("09-30-2025  15:30       <DIR>          in", Entry("in", "folder")),
    ],
)
def test_listing_styles(line, entry):
    assert read_list_line(line) == entry


def test_an_unknown_listing_style_is_an_error_and_not_an_empty_folder():
    with pytest.raises(FileError, match="unknown form"):
        read_list_line("REPORT.TXT;1  2/4  30-SEP-2025 15:30")


@given(st.text(st.characters(exclude_characters="\r\n/"), min_size=1), st.integers(0, 2**50))
def test_any_name_survives_a_listing(name, size):
    assert read_list_line(f"-rw-r--r-- 1 1000 1000 {size} Jan 04 09:30 {name}") == Entry(name, "file", size)
    assert read_mlsd_line(f"Type=file;Size={size}; {name}") == Entry(name, "file", size)


def test_a_node_must_name_its_source():
    assert list(FtpInputs.check({"connection": "exchange", "action": "upload", "remote": "a"})) == [
        "the input `local` must name the files to upload"
    ]
    assert list(FtpInputs.check({"connection": "exchange", "action": "download", "remote": "a"})) == []
