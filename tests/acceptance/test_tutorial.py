"""The tutorial's commands, as written, in two shells."""

import shutil
import subprocess
import sys

from tests.acceptance.manual import DOCS, code_in
from tests.cli.support import BATONFLOW, REPOSITORY
from tests.support.programs import require
from tests.support.servers import HOST, Process, free_port

TUTORIAL = DOCS / "tutorial.md"
PROMISED = [
    "pending, waiting for its conditions",
    "The payments come to 1545.25",
    "ledger/totals.csv: No such file or directory",
    "20260302,1545.25",
]


def clone_with_batonflow_installed(cli):
    """`make` finds this .venv up to date, and so installs nothing."""
    for name in ("Makefile", "pyproject.toml", "setup.py", "constraints.txt", "examples"):
        (cli.folder / name).symlink_to(REPOSITORY / name)
    programs = cli.folder / ".venv" / "bin"
    cli.write(programs / "activate", f'PATH="{programs}:$PATH"\n')
    cli.write(programs / "python", f'#!/bin/sh\nexec "{sys.executable}" "$@"\n').chmod(0o755)
    shutil.copy(BATONFLOW, programs)
    cli.write(programs / "pip", "")
    cli.write(".venv/.installed", "")


def test_the_tutorial_does_what_it_says(cli):
    clone_with_batonflow_installed(cli)
    require("make")
    address = f"{HOST}:{free_port()}"  # the default port may be someone's
    env = cli.environment | {"BATONFLOW_LISTEN": address, "BATONFLOW_URL": f"http://{address}", "LC_ALL": "C.UTF-8"}
    env |= {"ARGS": "", "MAKEFLAGS": ""}  # those of `make test` are not for the tutorial's make
    bash = [require("bash"), "-e", "-o", "pipefail"]
    blocks = [code.text for code in code_in(TUTORIAL) if code.language == "sh"]
    [serve] = [number for number, block in enumerate(blocks) if "batonflow serve" in block]

    with Process(bash, cli.folder / "first.log", cwd=cli.folder, env=env, stdin=subprocess.PIPE) as first:

        def type_in(typed, prompt):
            first.popen.stdin.write("".join([*typed, f"echo {prompt}\n"]).encode())
            first.popen.stdin.flush()
            first.wait_until(lambda: prompt in first.output())

        type_in(blocks[:serve], "READY-FOR-THE-SERVER")
        second = Process([*bash, "-c", blocks[serve]], cli.folder / "second.log", cwd=cli.folder, env=env)
        try:
            second.wait_until(lambda: "serving as" in second.output())
            type_in(blocks[serve + 1 :], "ALL-DONE")
        finally:
            second.kill()
            first.popen.stdin.close()

    output = first.output()
    for words in PROMISED:
        assert f"`{words}`" in TUTORIAL.read_text("utf-8") and words in output
    for words in ("Quarter-end settlement of 20250930", "T18:00:00", "It failed", "made the ledger folder"):
        assert words in output
    assert (cli.folder / "tutorial" / "ledger" / "totals.csv").read_text() == "20260302,1545.25\n"
