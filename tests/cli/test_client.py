import contextlib
import json
import stat
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import click
import pytest
from hypothesis import given
from hypothesis import strategies as st

from batonflow.cli import cli as commands
from batonflow.cli.output import plain
from batonflow.local_servers import advertised, running
from tests.support.web import closed_port


@contextlib.contextmanager
def stand_in(status=200, body=b'{"items": []}', **headers):
    """Yields its URL and the Authorization header of each request."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers["Authorization"])
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", seen
        server.shutdown()


@pytest.fixture(autouse=True)
def own_state_folder(cli, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", cli.environment["XDG_STATE_HOME"])


def test_an_advertised_token_is_private_and_goes_only_to_its_own_address(cli):
    with stand_in() as (url, seen), stand_in() as (other_url, other_seen), advertised(url, "mine"):
        [file] = cli.folder.glob("state/batonflow/servers/*")
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        cli("runs")
        cli("runs", env={"BATONFLOW_URL": other_url})
        with advertised(other_url, "other"):
            assert other_url in cli("runs", exits=2).stderr
            cli("runs", env={"BATONFLOW_URL": url + "/"})
    assert (seen, other_seen) == (["Bearer mine"] * 2, [None])
    assert not file.exists()


def test_only_loopback_is_advertised():
    with advertised("http://0.0.0.0:5999", "a"), advertised("http://batch.example:5210", "b"):
        assert [server.url for server in running()] == ["http://127.0.0.1:5999"]


def test_a_killed_server_is_forgotten(cli):
    code = "import os, batonflow.local_servers as s\nwith s.advertised('http://127.0.0.1:5999', 't'): os._exit(0)"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert list(cli.folder.glob("state/batonflow/servers/*"))
    assert running() == []


def test_the_token_in_a_data_folder_is_the_fallback(cli):
    cli.write("batonflow-data/token", "here\n")
    cli.write("other/token", "\ufeffthere\r\n")
    with stand_in() as (url, seen):
        cli("runs", env={"BATONFLOW_URL": url})
        cli("runs", env={"BATONFLOW_URL": url, "BATONFLOW_DATA": "other"})
        cli("runs", env={"BATONFLOW_URL": url, "BATONFLOW_TOKEN": "given"})
    assert seen == ["Bearer here", "Bearer there", "Bearer given"]


def test_neither_a_redirect_nor_a_proxy_gets_the_token(cli):
    with stand_in() as (other_url, other_seen), stand_in(302, Location=other_url) as (url, seen):
        env = {"BATONFLOW_URL": url, "BATONFLOW_TOKEN": "t", "http_proxy": other_url, "no_proxy": "", "NO_PROXY": ""}
        assert f"redirects to {other_url}" in cli("runs", env=env, exits=2).stderr
    assert (seen, other_seen) == (["Bearer t"], [])


@pytest.mark.parametrize(("status", "message"), [(502, "502 Bad Gateway"), (200, "not a Batonflow server")])
def test_a_reply_from_something_else_is_explained(cli, status, message):
    with stand_in(status, b"<html>") as (url, _):
        assert message in cli("runs", env={"BATONFLOW_URL": url}, exits=2).stderr


def test_a_server_that_is_down_or_misspelled_is_explained(cli):
    with stand_in() as (url, _):
        pass
    assert f"no answer from {url}" in cli("runs", env={"BATONFLOW_URL": url}, exits=2).stderr
    assert "BATONFLOW_URL must be" in cli("runs", env={"BATONFLOW_URL": "http://127.0.0.1:port"}, exits=2).stderr


def test_json_keeps_digits_and_stays_json_in_any_encoding(cli):
    body = '{"amount": 0.10000000000000000001, "name": "结算😀\\u009b"}'
    with stand_in(body=body.encode()) as (url, _):
        for encoding in ("utf-8", "ascii"):
            out = cli("show", "x", "--json", env={"BATONFLOW_URL": url, "PYTHONIOENCODING": encoding}).stdout
            assert json.loads(out, parse_float=str) == json.loads(body, parse_float=str)
            assert "\x9b" not in out


@pytest.mark.parametrize(
    "line",
    [
        "start job --at",
        "bulk terminate --status running --job",
        "jobs delete job --yes --tenant",
        "rerun run --from",
        "triggers pause job",
        "backfill job --from 2026-03-02 --to 2026-03-03 --trigger",
    ],
)
def test_an_unset_shell_variable_does_not_widen_a_command(line, monkeypatch):
    with closed_port() as url, pytest.raises(click.BadParameter, match="it is empty"):
        monkeypatch.setenv("BATONFLOW_URL", url)
        commands.main([*line.split(), ""], standalone_mode=False)


def test_help_loads_no_heavy_library(cli):
    imported = cli("--help", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.split()
    assert "click" in imported
    assert not {"aiohttp", "asyncio", "lxml", "rich", "yaml", "http.client"} & set(imported)


@given(st.text(st.sampled_from("\x1b[]0;m\r\n\x07\x08\x9b\u202ea中")))
def test_no_control_character_survives_printing(text):
    assert plain(text).replace("\n", "").isprintable()
