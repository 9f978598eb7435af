import textwrap

import pytest

from batonflow.cli.testing import run_tests
from tests.cli.conftest import cli, served  # noqa: F401

CONNECTIONS = """
books: {url: "sqlite:///nowhere/books.db"}
mail: {url: "smtp://smtp.invalid", sender: batch@example.com}
exchange: {url: "ftp://us@ftp.invalid", password: "${BATONFLOW_TESTS_UNSET}"}
"""


class Folder:
    """A folder of definitions, whose tests are run in this process."""

    def __init__(self, path, capsys):
        self.path, self._capsys = path, capsys
        self.write("connections.yaml", CONNECTIONS)

    def write(self, name, content):
        content = content if isinstance(content, bytes) else textwrap.dedent(content).encode()
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_bytes(content)

    def run(self, tests, passes, **options):
        self.write("job.test.yaml", tests)
        options = {"only": None, "junit": None, "timezone": "UTC", "env": None, "interpreters": {}} | options
        passed = run_tests(self.path, **options)
        output = self._capsys.readouterr().out
        assert passed == passes, output
        return output

    def passes(self, tests, **options):
        return self.run(tests, True, **options)

    def fails(self, tests, **options):
        return self.run(tests, False, **options)


@pytest.fixture
def folder(tmp_path, capsys):
    return Folder(tmp_path / "jobs", capsys)
