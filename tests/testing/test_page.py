"""The examples and commands of docs/testing.md, as they are written."""

import json
import re
import shlex

import jsonschema_rs
import yaml

from batonflow.definitions.json_schemas import json_schema
from tests.acceptance.manual import DOCS, code_in
from tests.cli.support import REPOSITORY
from tests.support.diagrams import chain, task
from tests.testing.conftest import CONNECTIONS


def test_the_page(served):
    code = list(code_in(DOCS / "testing.md"))
    for block in code:
        if block.text.startswith("# settle."):
            served.write(f"jobs/{block.text.split()[1]}", block.text)
    served.write("jobs/connections.yaml", CONNECTIONS.partition("exchange")[0])
    served.write("jobs/environments/prod/connections.yaml", "mail: {sender: night@example.com}")
    served.write("jobs/other.bpmn", chain(task("work"), job="other"))
    served("apply", "jobs")
    run = served.json("start", "other", "--wait")
    commands = [line for block in code if block.language == "sh" for line in block.text.splitlines()]
    output = "".join(served(*shlex.split(line.replace("ID", run["id"]))[1:]).stdout for line in commands)
    assert "2 passed" in output and "3 passed" in output
    assert (served.folder / "reports/batonflow.xml").exists()


def test_the_schema_takes_the_examples_and_notices_a_slip():
    validator = jsonschema_rs.validator_for(json_schema("test"))
    texts = [block.text for block in code_in(DOCS / "testing.md") if re.match(r"# \S+test.yaml", block.text)]
    files = [*REPOSITORY.glob("examples/**/*.test.yaml"), *REPOSITORY.glob("batonflow/**/*.test.yaml")]
    texts += [file.read_text("utf-8") for file in files]
    assert len(texts) >= 5
    for text in texts:
        validator.validate(json.loads(json.dumps(yaml.safe_load(text), default=str)))
    assert validator.is_valid({"a": {"stubs": {"b": {"passes": [{}, [{}]]}}, "expect": {"ran": "b"}}})
    assert not validator.is_valid({"a": {"stubs": {"b": {"reslut": 1}}, "expect": {"ran": "b"}}})


def test_a_new_folder_passes_its_tests(cli):
    cli("init", "new")
    assert "3 passed" in cli("test", "new", "--env", "production").stdout
