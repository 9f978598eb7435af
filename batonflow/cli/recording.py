"""`batonflow test --from-run`: writes a run on the server as a test."""

from pathlib import Path
from typing import Any

from batonflow.cli.client import api_path, call, say
from batonflow.cli.output import one_line
from batonflow.definitions.files import definition_files, is_test_file
from batonflow.definitions.writing import as_yaml
from batonflow.definitions.yaml_tree import parse_yaml
from batonflow.schemas.errors import BadInput


def write_test(run_id: str, path: Path) -> None:
    """It is added to the job's test file, whose own text stays as it is."""
    if not (path.is_dir() or is_test_file(path.name)):
        raise BadInput(f"{path} is no test file, whose name ends in .test.yaml. Name such a file, or a folder")
    recorded, name = call("GET", api_path("runs", run_id, "test")), f"run {run_id}"
    test = recorded["test"]
    if "stubs" in test:
        test["stubs"] = {node: _plain(stubs) for node, stubs in test["stubs"].items()}
    if path.is_dir():
        own = (file.parent for file in definition_files(path) if file.name.partition(".")[0] == test["job"])
        path = next(own, path) / f"{test['job']}.test.yaml"
    before = path.read_bytes() if path.exists() else b""
    if isinstance(tests := parse_yaml(before).value, dict) and name in tests:
        raise BadInput(f"{path} already has the test {name!r}")
    notes = "".join(f"# Note: {one_line(note)}.\n" for note in recorded["notes"])
    added = (b"\n" if before else b"") + notes.encode() + as_yaml({name: test})
    parse_yaml(before + added)  # which refuses a file that cannot be added to, such as one in UTF-16
    with path.open("ab") as file:
        file.write(added)
    say(f"{notes}The test {name!r} is in {path}")


def _plain(stubs: list[Any]) -> Any:
    """A list of one is written as its stub."""
    for stub in stubs:
        if "passes" in stub:
            stub["passes"] = list(map(_plain, stub["passes"]))
    return stubs[0] if len(stubs) == 1 else stubs
