"""Runs the commands and settings of deploy/ as plain processes. Only addresses and folders are changed."""

import contextlib
import json
import re
import shlex
import string
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.diagrams import chain, script
from tests.support.programs import require
from tests.support.servers import HOST, Process, free_port
from tests.support.stacks import TOKEN, Api, eventually

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
PROGRAM = Path(sys.executable).with_name("batonflow")
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
IMAGE_VARIABLES = dict(re.findall(r"^ENV (\w+)=(.*)", DOCKERFILE, re.MULTILINE))


def instruction(name):
    return json.loads(re.search(rf"^{name} [^\[]*(\[.*\])$", DOCKERFILE, re.MULTILINE)[1])


@pytest.fixture
def launch(tmp_path, environment):
    with contextlib.ExitStack() as running:

        def start(name, arguments, variables):
            port = free_port()

            def here(text):
                return text.replace("/var/lib", str(tmp_path / name)).replace("0.0.0.0:5210", f"{HOST}:{port}")

            variables = {"BATONFLOW_LISTEN": "0.0.0.0:5210"} | variables
            env = environment | {variable: here(value) for variable, value in variables.items()}
            process = running.enter_context(
                Process([PROGRAM, *map(here, arguments)], tmp_path / f"{name}.log", env=env)
            )
            process.port = port
            return process

        yield start


async def runs_a_script(processes, token=TOKEN, before_stop=()):
    for process in processes:
        process.wait_until(lambda process=process: "serving as" in process.output())
    apis = [Api(f"http://{HOST}:{process.port}", token) for process in processes]
    try:
        for api in apis:
            await eventually(lambda api=api: is_ready(api))
        assert (await apis[0].play(chain(script("a", "echo x=1 > $BATONFLOW_OUTPUT"))))["status"] == "succeeded"
        assert len((await apis[0].get("cluster"))["servers"]) == len(processes)
    finally:
        for api in apis:
            await api.session.close()
    for process in processes:
        check = [word.replace(":5210", f":{process.port}") for word in instruction("HEALTHCHECK")]
        assert subprocess.run([sys.executable, *check[1:]]).returncode == 0
    if before_stop:
        with subprocess.Popen([PROGRAM, *before_stop[1:-1], str(processes[-1].pid)]) as hook:
            assert processes[-1].popen.wait(60) == 0
        assert hook.returncode == 0
    assert [process.stop() for process in reversed(processes)] == [0] * len(processes)


async def is_ready(api):
    return (await api.get("/readyz", status=None))[0] == 200


async def test_the_image_serves_embedded_and_not_as_root(launch, tmp_path):
    for stage in DOCKERFILE.split("\nFROM ")[2:-1]:
        assert re.findall(r"^USER (.*)", stage, re.MULTILINE)[-1] == "10001:10001"
    assert instruction("ENTRYPOINT")[-1] == PROGRAM.name
    process = launch("image", instruction("CMD"), IMAGE_VARIABLES)
    process.wait_for_port(process.port)
    await runs_a_script([process], (tmp_path / "image/batonflow/token").read_text().strip())


async def test_compose(launch, tmp_path, postgres_url):
    recipe = re.search(r"```sh\ncd deploy\n(.*?)\ndocker compose", (ROOT / "docs/deployment.md").read_text(), re.DOTALL)
    subprocess.run(["sh", "-ec", recipe[1]], cwd=tmp_path, check=True)
    given = dict(line.split("=", 1) for line in (tmp_path / ".env").read_text().splitlines())
    nats_port = free_port()

    def filled(text):
        text = re.sub(r"\$\{(\w+):-(.*?)\}", lambda found: given.get(found[1], found[2]), text)
        text = string.Template(text.replace(":?}", "}")).substitute(given)
        return re.sub(r"postgresql://.*@postgres:5432/batonflow", postgres_url, text).replace(
            "@nats:4222", f"@{HOST}:{nats_port}"
        )

    app = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    options = [filled(word).replace("/data", str(tmp_path / "nats")) for word in app["nats"]["command"]]
    options[options.index("--config") + 1] = DEPLOY / "nats.conf"
    command = [require("nats-server"), *options, "--addr", HOST, "--port", nats_port]
    environment = {name: filled(value) for name, value in app["nats"]["environment"].items()}
    with Process(command, tmp_path / "nats.log", env=environment):
        processes = [
            launch(
                name, service["command"], IMAGE_VARIABLES | {k: filled(v) for k, v in service["environment"].items()}
            )
            for name, service in app.items()
            if "build" in service
        ]
        assert len(processes) == 3
        await runs_a_script(processes, given["BATONFLOW_TOKEN"])


async def test_kubernetes(launch, postgres_url, nats_url):
    keys = re.findall(r"--from-literal=([\w-]+)=", (ROOT / "docs/deployment.md").read_text())
    values = [postgres_url, nats_url, "a long key", TOKEN, "Asia/Shanghai", "https://batonflow.example.com"]
    secret, processes = dict(zip(keys, values, strict=True)), []
    for file in yaml.safe_load((DEPLOY / "kubernetes/kustomization.yaml").read_text())["resources"]:
        workload = next(yaml.safe_load_all((DEPLOY / "kubernetes" / file).read_text()))
        [container] = workload["spec"]["template"]["spec"]["containers"]
        references = {entry["name"]: entry["valueFrom"]["secretKeyRef"] for entry in container["env"]}
        variables = {name: secret[ref["key"]] for name, ref in references.items() if not ref.get("optional")}
        processes.append(launch(file, container["args"], IMAGE_VARIABLES | variables))
    await runs_a_script(processes, before_stop=container["lifecycle"]["preStop"]["exec"]["command"])
    assert all(json.loads(line)["message"] for process in processes for line in process.output().splitlines())


async def test_systemd(launch, tmp_path, postgres_url, nats_url):
    server = {"BATONFLOW_DATABASE": postgres_url, "BATONFLOW_TOKEN": TOKEN, "BATONFLOW_ROLES": "api,engine"}
    processes = []
    for name, variables in (("batonflow", server), ("batonflow-executor", {})):
        unit = (DEPLOY / f"systemd/{name}.service").read_text().replace("/opt/batonflow/bin/batonflow", str(PROGRAM))
        (tmp_path / f"{name}.service").write_text(unit)
        assert "\nKillMode=process\n" in unit and "\nPrivateTmp" not in unit  # or scripts would not outlive a restart
        arguments = shlex.split(re.search(r"^ExecStart=(.*)", unit, re.MULTILINE)[1])[1:]
        processes.append(launch(name, arguments, variables | {"BATONFLOW_NATS": nats_url}))
    await runs_a_script(processes)
    verify = [require("systemd-analyze", "systemd"), "verify", *tmp_path.glob("*.service")]
    checked = subprocess.run(verify, capture_output=True, text=True)
    assert checked.returncode == 0 and "batonflow" not in checked.stderr, checked.stderr
