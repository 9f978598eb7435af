"""A folder that is applied again and again: its commits, what leaves it, its drift and its environment."""

import json
import shutil
import subprocess

import pytest

from batonflow.definitions import read_folder
from batonflow.definitions.checkout import source_of
from batonflow.schemas.definitions import Source
from batonflow.schemas.values import encode_json
from tests.support.callers import new_user
from tests.support.diagrams import chain, task
from tests.support.programs import require
from tests.support.stacks import embedded_only
from tests.support.steps import written

NOOP = "steps: [{type: noop}]"


def git(folder, *arguments):
    command = [require("git"), "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def committed(folder, remote):
    git(folder, "init")
    git(folder, "remote", "add", "origin", remote)
    git(folder, "add", ".")
    git(folder, "commit", "-m", "Add the jobs")
    return git(folder, "rev-parse", "HEAD")


def test_a_folder_has_one_name_in_every_clone(tmp_path):
    written(tmp_path, {"jobs/a.yaml": NOOP, "scratch/a.yaml": NOOP, ".gitignore": "scratch"})
    assert source_of(tmp_path / "jobs").commit == ""
    commit = committed(tmp_path, "git@example.com:ops/night.git")
    for remote in (
        "git@example.com:ops/night.git",
        "https://ci:to@ken@Example.com/ops/night/",
        "ssh://git@example.com:22/ops/night",
    ):
        git(tmp_path, "remote", "set-url", "origin", remote)
        assert source_of(tmp_path / "jobs") == Source("example.com/ops/night/jobs", commit=commit)
    assert source_of(tmp_path / "scratch").commit == ""
    written(tmp_path, {"jobs/b.yaml": NOOP})
    assert source_of(tmp_path / "jobs").commit == f"{commit}-dirty"


def test_a_team_applies_from_git(served):
    first = written(served.folder / "first", {"stays.yaml": NOOP, "goes.yaml": NOOP})
    commit = committed(first, "https://example.com/ops/night")
    served("apply", first, "--dry-run", exits=1)
    served("apply", first, "--reason", "the first release")
    [version] = served.json("versions", "list", "goes")["items"]
    assert (version["commit"], version["reason"]) == (commit, "the first release")
    assert "the first release" in served("audit").stdout

    clone = shutil.copytree(first, served.folder / "clone")
    served("apply", clone, "--dry-run")
    (clone / "goes.yaml").unlink()
    assert "job goes has left the folder" in served("apply", clone, "--dry-run", exits=1).stdout
    assert served("apply", clone, "--prune").stdout.splitlines() == ["delete job goes", "1 changed, 2 unchanged"]
    assert "job goes: deleted" in served("audit").stdout


def test_init_writes_a_folder_that_runs_and_an_environment_is_not_dropped_by_mistake(served):
    served("init", "new")
    assert "already holds definitions" in served("init", "new", exits=2).stderr
    assert "Hello operations" in "".join(
        vars(served("run", "new", "--env", "production"))[each] for each in ("stdout", "stderr")
    )
    served("apply", "new", "--env", "production")
    assert "last applied with --env production" in served("apply", "new/hello.yaml", exits=2).stderr
    assert "triggers" in served("apply", "new", "--no-env").stdout


@pytest.fixture
def apply(stack, tmp_path_factory):
    async def send(folder, files, status=200, query="", caller=stack):
        bundle = read_folder(written(tmp_path_factory.mktemp("folder"), files))
        bundle.source = Source(folder, commit="abc123")
        return await caller.post(f"apply{query}", json.loads(encode_json(bundle)), status=status)

    return send


async def names(stack, section):
    return [item["name"] for item in (await stack.get(section))["items"]]


async def test_a_prune_takes_only_what_this_folder_made_and_no_longer_holds(stack, apply):
    shared = {"connections.yaml": "books: {url: 'sqlite:///books.db'}", "snippets/tidy.sh": "true"}
    jobs = {f"{name}.yaml": NOOP for name in ("stays", "moves", "remade")}
    await apply("ours", shared | jobs | {"goes.yaml": "steps: [{sql: select 1, connection: books}]"})
    await apply("theirs", {"other.yaml": NOOP, "moves.yaml": NOOP})
    await stack.call("DELETE", "jobs/remade")
    await stack.put("jobs/remade", {})
    everything, rest = await names(stack, "jobs"), {"stays.yaml": NOOP}

    gone = [
        {"kind": "connection", "name": "books"},
        {"kind": "job", "name": "goes"},
        {"kind": "snippet", "name": "tidy"},
    ]
    assert (await apply("ours", rest))["left"] == gone
    planned = await apply("ours", rest, query="?prune=true&dry_run=true")
    assert ([each["action"] for each in planned["changes"]], await names(stack, "jobs")) == (["delete"] * 3, everything)
    assert (await apply("ours", rest, query="?prune=true"))["changes"] == planned["changes"]
    assert await names(stack, "jobs") == ["moves", "other", "remade", "stays"]
    assert (
        await names(stack, "connections") == await names(stack, "snippets") == (await apply("ours", rest))["left"] == []
    )


@pytest.mark.parametrize("user", [f"after: [goes]\n{NOOP}", "steps: [{call: goes}]"])
async def test_a_prune_of_what_is_still_used_changes_nothing(stack, apply, user):
    await apply("ours", {"goes.yaml": NOOP})
    await apply("theirs", {"user.yaml": user})
    refusal = await apply("ours", {"new.yaml": NOOP}, 409, "?prune=true")
    assert "job goes is used by" in refusal["detail"] and await names(stack, "jobs") == ["goes", "user"]


@embedded_only
async def test_under_four_eyes_a_prune_waits_with_the_rest_of_its_apply(stack, apply):
    ann, bob = [await new_user(stack, name, "admin") for name in ("ann", "bob")]
    await apply("ours", {"goes.yaml": NOOP})
    await stack.put("tenants/default", {"four_eyes": True})
    change = (await apply("ours", {"new.yaml": NOOP}, 202, "?prune=true&reason=renamed", ann))["change"]
    assert await names(stack, "jobs") == ["goes"]
    await bob.post(f"changes/{change}/approve")
    assert await names(stack, "jobs") == ["new"]
    [version] = (await stack.get("jobs/new/versions"))["items"]
    assert (version["commit"], version["reason"]) == ("abc123", "renamed")


def test_a_folder_may_be_larger_than_any_other_request(served):
    def write(jobs):
        for number in range(jobs):
            served.write(f"large/large-{number}.bpmn", chain(task("a")) + b" " * 7_000_000)

    write(2)
    assert "would change" in served("apply", "large", "--dry-run", exits=1).stdout
    write(8)
    assert "64 MiB" in served("apply", "large", "--dry-run", exits=2).stderr
