"""The manual's diagrams and YAML validate, and its commands and flags exist."""

import re

import click
import pytest
import yaml
from click.testing import CliRunner

from batonflow.cli import cli as batonflow
from tests.acceptance.manual import PAGES, code_in

CODE = list(code_in(*PAGES))
PROCESS = """<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL" xmlns:baton="urn:batonflow:bpmn">
<process id="example"><startEvent id="begin"/><sequenceFlow sourceRef="begin" targetRef="{id}"/>{node}</process>
</definitions>"""
# What the examples name without defining it.
SURROUNDINGS = {
    "connections.yaml": "books: {url: 'postgresql://db/books'}\nexchange: {url: 'ftp://ftp'}\nmail: {url: 'smtp://mx'}",
    "projects.yaml": "clearing: {addresses: ['http://clearing']}",
    "parameters.yaml": "market: {type: string, value: SH}",
    "clearing.yaml": "description: Another job",
}
KEYS_OF_OTHER_PROGRAMS = {"scrape_configs", "services", "eureka.client.enabled"}  # Prometheus, Compose and Spring
FLAGS_OF_OTHER_PROGRAMS = {"--target", "--day"}  # docker build, and a user's script
NODE = re.compile(r'<(?:\w+Task|callActivity|subProcess) id="(\w+)"')
INVOCATION = re.compile(r"(?m)(?:^ *(?:\$ |\w+=\S+ )*|\$\(|\| |/bin/)batonflow +((?:.*\\\n)*.*)")
FLAG = re.compile(r"(?<![\w-])--?[a-z][\w-]*")


def as_file(code):
    if code.language == "xml" and "<definitions" in code.text:
        return "example.bpmn", code.text
    if code.language == "xml" and (node := NODE.match(code.text)):
        return "example.bpmn", PROCESS.format(id=node[1], node=code.text)
    if code.language == "yaml" and not KEYS_OF_OTHER_PROGRAMS & set(yaml.load(code.text, yaml.BaseLoader)):
        named = re.match(r"# (\S+\.yaml)", code.text)
        return named[1] if named else "example.yaml", code.text
    return None


@pytest.mark.parametrize("code", list(filter(as_file, CODE)), ids=str)
def test_a_definition_validates(code, tmp_path):
    for name, text in [*SURROUNDINGS.items(), as_file(code)]:
        (tmp_path / name).write_text(text, "utf-8")
    result = CliRunner().invoke(batonflow, ["validate", str(tmp_path)])
    assert result.exit_code == 0, result.output


def flags_of(command):
    return {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)} | {"--help"}


def subcommands(command):
    context = click.Context(command)
    names = command.list_commands(context) if isinstance(command, click.Group) else []
    return {name: command.get_command(context, name) for name in names}


def faults_in(arguments):
    """Words in capitals stand for anything. Quoted text, comments and the rest of a pipeline are not ours."""
    arguments = re.split(r" #| [|>&]|[;)]", re.sub(r""""[^"]*"|'[^']*'""", "TEXT", arguments))[0]
    command = batonflow
    for word in arguments.split():
        if not isinstance(command, click.Group) or not re.fullmatch(r"[a-z][a-z-]*", word):
            break
        if (command := command.get_command(click.Context(command), word)) is None:
            return [word]
    return [flag for flag in FLAG.findall(arguments) if flag not in flags_of(command)]


def test_a_wrong_command_or_flag_is_noticed():
    assert faults_in('triggers preview "a --b" --calendar X [--count N] | cut -f1  # --c') == []
    assert faults_in("triggers stop JOB") == ["stop"]
    assert faults_in("start JOB [--wait] [--latest] -x") == ["--latest", "-x"]


def test_every_command_and_flag_exists():
    shown = [(code, arguments) for code in CODE for arguments in INVOCATION.findall(code.text)]
    # Tables leave out the program's name.
    commands = subcommands(batonflow)
    shown += [(code, code.text) for code in CODE if code.language == "span" and code.text.split(" ")[0] in commands]
    assert len(shown) > 100
    assert [f"{code}: {fault}" for code, arguments in shown for fault in faults_in(arguments)] == []


def test_a_flag_that_is_named_alone_exists():
    def every_flag(command):
        return flags_of(command).union(*map(every_flag, subcommands(command).values()))

    known = every_flag(batonflow) | FLAGS_OF_OTHER_PROGRAMS
    named = [(code, FLAG.match(code.text)) for code in CODE if code.language == "span" and code.text.startswith("--")]
    unknown = []
    for code, flag in named:
        if flag and flag[0] not in known:
            commands = " ".join(each.text for each in CODE if each.page == code.page and not each.text.startswith("-"))
            if flag[0] not in FLAG.findall(commands):  # else the page shows whose it is
                unknown.append(f"{code}: {flag[0]}")
    assert unknown == []
