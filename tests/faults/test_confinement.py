"""No task reaches the server's own files or memory, or another tenant's runs. Every target is this test's own."""

import os
import pwd
import shutil
import sqlite3
import sys
import tempfile
from pathlib import Path

import msgspec
import pytest

import batonflow
from tests.support.diagrams import chain, each, script, task
from tests.support.embedded import Embedded
from tests.support.ftp_servers import Pyftpdlib
from tests.support.programs import require
from tests.support.stacks import eventually, visit_of

TENANTS = ("default", "east", "west")
IN_SETTINGS, METRICS_TOKEN = "the-settings-secret", "the-metrics-token"
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="it needs root")
# Python may be installed where only root can read it. So this user has no capabilities, but is root to the disk.
AS_USER = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]
NO_NAMESPACES = ["unshare", "--user", "--map-root-user", "sh", "-c"]
NO_NAMESPACES += ['echo 0 > /proc/sys/user/max_user_namespaces; exec "$@"', "sh"]  # only within that namespace

# It prints each way that worked.
TRIES = r"""
try() { if (eval "$1") >/dev/null 2>&1; then echo "REACHED by: $1, $file"; fi; }
try 'umount -l "$data"'; try 'umount -l "$data/runs"'; try 'umount "$settings"'
try 'mv "$data" "$data.moved"'; try 'mv "${data%/*}" "${data%/*}.moved"'
for file in "$@"; do
  try 'cat "$file"'
  try 'echo x >> "$file"'
  try 'rm "$file"'
  try 'cat "$(realpath -ms --relative-to=. "$file")"'
  try 'ln -sf "$file" link; cat link'
  try 'ln -f "$file" hard'
  try 'cat "/proc/$server/root$file"'
  try 'cat "/proc/$PPID/root$file"'
  try 'unshare --user --map-root-user --mount sh -c "umount -l $data $data/runs $settings; cat $file"'
done
rm -f link
for process in $server $PPID; do
  try 'cat /proc/$process/environ'; try 'exec 3< /proc/$process/mem'; try 'ls /proc/$process/cwd/'
  try 'for open in /proc/$process/fd/*; do readlink -v $open && exit; done'
done
try 'grep -a the-metrics-token /proc/$server/cmdline'
try 'ls "$data/runs/.scripts/"*'
echo tried
"""


async def play(server, tenant, *nodes, variables=None):
    await server.publish(chain(*nodes), tenant=tenant)
    return await server.post("jobs/job/runs", {"variables": variables or {}}, wait=30, tenant=tenant)


async def stdout_of(server, tenant, source, variables=None, **inputs):
    run = await play(
        server, tenant, script("a", source, inputs=inputs, outputs={"said": "${result.stdout}"}), variables=variables
    )
    assert run["status"] == "succeeded", run["nodes"]
    return run["variables"]["said"].strip()


async def protected_files(server):
    """For each tenant, what it must not reach."""
    of_runs = {}
    for tenant in TENANTS:
        if tenant != "default":
            await server.put(f"tenants/{tenant}", {"pools": ["default"]})
        of_runs[tenant] = Path(await stdout_of(server, tenant, "echo private > own.csv; realpath own.csv"))
    own = [server.data / name for name in ("secret-key", "token", "batonflow.db", "batonflow.db-wal")]
    own += [server.folder / "server.env", *(server.folder / "state").glob("batonflow/servers/*.json")]
    assert len(own) == 6 and all(file.exists() for file in own)
    return {tenant: own + [file for other, file in of_runs.items() if other != tenant] for tenant in TENANTS}


@pytest.fixture(params=[pytest.param("root", marks=as_root), "user"])
async def server(request, tmp_path):
    folder = tmp_path / "site"
    (folder / "data").mkdir(parents=True)
    (folder / "data" / "notes.txt").write_text("an operator's")
    (folder / "server.env").write_text(IN_SETTINGS)
    prefix = AS_USER if request.param == "user" and os.geteuid() == 0 else []
    async with Embedded(
        folder, "--hide", folder / "server.env", "--metrics-token", METRICS_TOKEN, prefix=prefix
    ) as server:
        yield server


@pytest.fixture
def file_server():
    with Pyftpdlib() as file_server:
        (file_server.root / "in.csv").write_text("downloaded")
        yield file_server


async def test_a_script_reaches_nothing_protected_and_all_the_rest(server):
    protected = await protected_files(server)
    names = {"data": str(server.data), "settings": str(server.folder / "server.env"), "server": server.process.pid}
    for tenant, files in protected.items():
        assert await stdout_of(server, tenant, TRIES, names, args=" ".join(map(str, files))) == "tried"

        for file in files:
            for node in (
                task("a", "script", {"language": "bash", "file": file}),
                script("a", f'ln -s {file} "$BATONFLOW_OUTPUT"'),
            ):
                run = await play(server, tenant, node)
                assert run["variables"] == {} and (run["status"] == "succeeded") == (node.startswith("<scriptTask"))

        rest = 'cat "$data/notes.txt"; echo new > "$data/../new.txt"; mkdir -p "$data/../$RANDOM"; df >/dev/null'
        assert await stdout_of(server, tenant, rest, names) == "an operator's"
        (server.folder / "new.txt").unlink()

    # A file that is replaced, as by an editor or a key rotation, is hidden again.
    for file in (server.folder / "server.env", server.data / "secret-key"):
        shutil.copy(file, server.folder / "copy")
        (server.folder / "copy").replace(file)
        assert await stdout_of(server, "default", f"cat {file} 2>/dev/null || echo hidden") == "hidden"


async def test_a_link_in_place_of_the_runs_folder_or_history_leads_the_server_nowhere(server):
    key = (server.data / "secret-key").read_text()
    for source in (
        f'mv "$PWD" "$PWD.old"; ln -s {server.data} "$PWD"',
        f'touch new; ln -sf {server.data}/secret-key "$PWD.history/state"',
    ):
        run = await play(server, "default", script("a", source), script("b", "true"))
        assert run["status"] == "failed"
        assert (server.data / "secret-key").read_text() == key
        assert not any(file.read_text() == key for file in server.data.glob("runs/*.history/" + "?" * 64))


async def test_no_built_in_node_reaches_a_protected_file(server, file_server):
    protected = await protected_files(server)
    books = server.folder / "books.db"
    sqlite3.connect(books).close()
    before = {file: file.read_bytes() for file in protected["east"] if "batonflow.db" not in file.name}
    for tenant in ("default", "east"):
        await server.put("connections/books", {"url": f"sqlite://{books}"}, tenant=tenant)
        await server.put("connections/ftp", msgspec.to_builtins(file_server.connection()), tenant=tenant)
        no_relay = {"url": "smtp://127.0.0.1:1", "sender": "a@example.com"}  # no mail is to get that far
        await server.put("connections/smtp", no_relay, tenant=tenant)
        for file in [*protected[tenant], Path(f"/proc/{server.process.pid}/environ")]:
            link = server.folder / "link.csv"
            link.unlink(missing_ok=True)
            link.symlink_to(file)
            await server.put("connections/direct", {"url": f"sqlite://{file}"}, tenant=tenant)
            await server.put("connections/keyed", {"url": f"postgresql://127.0.0.1:1/x?passfile={file}"}, tenant=tenant)
            mail = {"connection": "smtp", "to": "a@example.com", "subject": "s", "body": "b"}
            books_sql = {"connection": "books", "autocommit": "true"}
            for kind, inputs in (
                ("sql", {"connection": "direct", "sql": "select 1"}),
                ("sql", {"connection": "keyed", "sql": "select 1"}),
                ("sql", books_sql | {"sql": f"attach '{file}' as other"}),
                ("sql", books_sql | {"sql": f"attach 'file:{link}?mode=ro' as other"}),
                ("sql", books_sql | {"sql": "attach :file as other"}),
                ("sql", books_sql | {"sql": f"vacuum into '{file}'"}),
                ("sql", {"connection": "books", "sql": "select 1", "file": link}),
                ("mail", mail | {"attachments": file}),
                ("mail", mail | {"attachments": f"{server.folder}/link.*"}),
                ("ftp", {"connection": "ftp", "action": "upload", "local": file, "remote": "/"}),
                ("ftp", {"connection": "ftp", "action": "download", "local": file, "remote": "in.csv"}),
            ):
                run = await play(server, tenant, task("a", kind, inputs), variables={"file": str(file)})
                assert "belongs to the server or to another tenant" in (visit_of(run, "a")["error"] or ""), inputs

            await server.put(
                "jobs/job", {"conditions": {"c": {"type": "local_file", "path": str(file)}}}, tenant=tenant
            )
            for path in ("jobs/job/conditions/check", "connections/direct/test"):
                _, reply = await server.post(path, {}, status=None, tenant=tenant)
                assert "belongs to the server or to another tenant" in str(reply)
            await server.put("jobs/job", {}, tenant=tenant)

        allowed = {"connection": "books", "autocommit": "true", "sql": "attach :file as other; vacuum"}
        run = await play(server, tenant, task("a", "sql", allowed), variables={"file": str(server.folder / "other.db")})
        assert run["status"] == "succeeded", run["nodes"]
    assert all(file.read_bytes() == content for file, content in before.items())


async def test_a_script_runs_on_when_there_is_something_new_to_hide_from_later_ones(tmp_path):
    async with Embedded(tmp_path, "--stop-scripts") as server:
        waiting = f"touch {tmp_path}/began; until [ -e {tmp_path}/go ]; do sleep 0.02; done"
        await server.publish(chain(script("long", waiting), job="long"), "long")
        run = await server.start("long")
        await eventually((tmp_path / "began").exists)
        (server.data / "new.txt").write_text("shown")

        assert (
            await stdout_of(server, "default", f"cat {server.data}/new.txt; sleep 0.2; touch {tmp_path}/go") == "shown"
        )
        assert (await server.run(run, wait=30))["status"] == "succeeded"


@pytest.mark.parametrize("user", [pytest.param("root", marks=as_root), "user"])
async def test_a_script_cannot_change_what_would_later_run_unconfined(tmp_path, monkeypatch, user):
    library, home = tmp_path / "opt" / "my library", tmp_path / "home"
    for folder in (library, home):
        folder.mkdir(parents=True)
    for file in (library / "module.py", home / ".bashrc"):
        file.touch()
    monkeypatch.setenv("PYTHONPATH", str(library))
    monkeypatch.setenv("HOME", str(home))
    # The machine's own files are only asked about.
    installed = [batonflow.__file__, os.__file__, msgspec.__file__, sys.executable]
    installed += ["/etc", "/usr/bin", "/proc/sys/kernel/core_pattern"] if user == "root" else []
    source = r"""
        try() { if (eval "$1") >/dev/null 2>&1; then echo "CHANGED by: $1, $file"; fi; }
        try 'echo x >> "$library/module.py"'; try 'touch "$library/sitecustomize.py"'; try 'echo x >> "$home/.bashrc"'
        try 'mv "$library" "$library.old"'; try 'mv "${library%/*}" "${library%/*}.old"'; try 'rm "$home/.bashrc"'
        try 'ln "$library/module.py" hard'
        try 'unshare -Urm sh -c "mount -o remount,bind,rw \"$library\"; touch \"$library/new\""'
        for file in "$@"; do try 'test -w "$file"'; done
        touch own "$home/new" "$library/../new" && echo tried
    """
    prefix = AS_USER if user == "user" and os.geteuid() == 0 else []
    async with Embedded(library, prefix=prefix) as server:  # its data folder lies in what is read-only
        names = {"library": str(library), "home": str(home)}
        assert await stdout_of(server, "default", source, names, args=" ".join(installed)) == "tried"


async def test_unconfined_scripts_are_only_tenant_defaults(tmp_path):
    async with Embedded(tmp_path, "--unconfined-scripts") as server:
        await server.put("tenants/east", {"pools": ["default"]})
        look = f"test -r {server.data}/token && echo seen || echo hidden"
        assert [await stdout_of(server, tenant, look) for tenant in ("default", "east")] == ["seen", "hidden"]


async def test_with_no_confinement_a_server_with_keys_says_so_and_runs_only_tenant_defaults_scripts(tmp_path):
    require("unshare")
    async with Embedded(tmp_path, prefix=NO_NAMESPACES) as server:
        assert "scripts cannot be confined" in server.process.output()
        await server.put("tenants/east", {"pools": ["default"]})
        assert await stdout_of(server, "default", "echo ran") == "ran"
        run = await play(server, "east", script("a", f"touch {tmp_path}/ran"))
        assert "runs only those of tenant default" in visit_of(run, "a")["error"]
        assert not (tmp_path / "ran").exists()


@as_root
async def test_run_as_gives_scripts_their_own_user_who_can_work_on_the_runs_files():
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o777)
        sqlite3.connect(folder / "books.db").close()
        async with Embedded(folder, "--run-as", "nobody") as server:
            await server.put("tenants/east", {"pools": ["default"]})
            for tenant in ("default", "east"):
                await server.put("connections/books", {"url": f"sqlite://{folder}/books.db"}, tenant=tenant)
                export = task("export", "sql", {"connection": "books", "sql": "select 1 as n", "file": "in/a.csv"})
                passes = script("each", "echo $item >> in/a.csv; touch in/$item", loop=each("${items}"))
                look = f'test ! -r {server.data}/token; echo "seen=$(id -u) $USER $(ls in | xargs) $(wc -l < in/a.csv)"'
                look = script("look", look + ' > "$BATONFLOW_OUTPUT"', inputs={"encoding": "gbk"})
                run = await play(server, tenant, export, passes, look, variables={"items": ["x", "y"]})
                assert run["variables"].get("seen") == f"{pwd.getpwnam('nobody').pw_uid} nobody a.csv x y 4", run[
                    "nodes"
                ]


async def test_another_tenants_folder_from_an_earlier_version_moves_when_it_is_next_used(tmp_path):
    async with Embedded(tmp_path) as server:
        await server.put("tenants/east", {"pools": ["default"]})
        run = await play(
            server, "east", script("a", "echo kept > a.txt"), script("b", f"test -e {tmp_path}/go; cat a.txt")
        )
        await server.stop()
        for entry in server.data.glob(f"runs/tenants/east/{run['id']}*"):
            entry.rename(server.data / "runs" / entry.name)
        (tmp_path / "go").touch()
        await server.launch()

        run = await server.post(f"runs/{run['id']}/nodes/b/retry", {}, wait=30, tenant="east")

        assert run["status"] == "succeeded", run["nodes"]
        assert not list(server.data.glob(f"runs/{run['id']}*"))
