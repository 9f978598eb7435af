import json
import subprocess
import sys
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from tests.support.diagrams import chain

BATONFLOW = Path(sys.executable).with_name("batonflow")
REPOSITORY = Path(__file__).parents[2]


@dataclass
class Cli:
    folder: Path
    environment: dict

    def spawn(self, *arguments, env=None, **streams):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
        environment = self.environment | (env or {})
        return subprocess.Popen([BATONFLOW, *arguments], cwd=self.folder, env=environment, encoding="utf-8", **streams)

    def __call__(self, *arguments, exits=0, env=None):
        with self.spawn(*arguments, env=env) as process:
            try:
                out, err = process.communicate(timeout=60)
            finally:
                process.kill()
        assert "Traceback" not in err, err
        assert process.returncode == exits, out + err
        return subprocess.CompletedProcess(arguments, exits, out, err)

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout, parse_float=Decimal)

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return name


def publish(cli, job, *nodes):
    cli("apply", cli.write(f"{job}/{job}.bpmn", chain(*nodes, job=job)))
    return job


def states(run):
    return {visit["id"]: visit["state"] for visit in run["nodes"]}
