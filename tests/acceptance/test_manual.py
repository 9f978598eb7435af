"""The manual's definitions validate, its worked examples are right, and its links, commands and flags exist."""

import json
import re
import subprocess
import sys
from datetime import date

import click
import pytest
import yaml
from click.testing import CliRunner

from batonflow.cli import cli as batonflow
from batonflow.engine.calendars.builtin import builtin_calendar
from batonflow.engine.calendars.trade_dates import trade_date
from batonflow.engine.expressions import compile_text
from tests.acceptance.manual import DOCS, PAGES, code_in, rows_of, tokens_of
from tests.support.diagrams import chain, task

CODE = list(code_in(*PAGES))
PROCESS = """<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL" xmlns:baton="urn:batonflow:bpmn">
<process id="example"><startEvent id="begin"/><sequenceFlow sourceRef="begin" targetRef="{id}"/>{node}</process>
</definitions>"""
# What the examples name without defining it.
SURROUNDINGS = {
    "resources.yaml": "books: {capacity: 5}",
    "connections.yaml": "books: {url: 'postgresql://db/books'}\nexchange: {url: 'ftp://ftp'}\nmail: {url: 'smtp://mx'}",
    "projects.yaml": "clearing: {addresses: ['http://clearing']}",
    "parameters.yaml": "market: {type: string, value: SH}",
    "clearing.yaml": "description: Another job",
}
KEYS_OF_OTHER_PROGRAMS = {"scrape_configs", "services", "eureka.client.enabled", "deploy"}  # Prometheus, GitLab, ...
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


def test_the_functions_give_what_the_table_says():
    scope = {"run": {"business_date": "2025-03-03"}, "names": ["ann", "bob"]}
    worked = [row for row in rows_of(DOCS / "expressions.md", "Functions") if row[2].startswith("`")]
    assert len(worked) > 10
    for _, example, result in worked:
        value = compile_text(f"${{{example.strip('`')}}}")(scope)
        assert (repr(value) if isinstance(value, str) else str(value)) == result.split("`")[1], example


def test_the_trade_dates_are_what_the_table_says():
    rows = rows_of(DOCS / "parameters.md", "Trade dates")
    assert rows
    for written, _, results in rows:
        days = [trade_date(each, date(2020, 1, 23), builtin_calendar("XSHG")) for each in written.split("`")[1::2]]
        assert ", ".join(map(str, days)) == results


def test_the_new_node_type_runs(cli):
    inputs, connector = (code.text for code in code_in(DOCS / "architecture.md") if code.language == "python")
    cli.write("nodes/checksum.py", inputs)
    cli.write("connectors/checksum.py", connector)
    abc = cli.folder / cli.write("abc", "abc")
    cli.write("job.bpmn", chain(task("sum", "checksum", {"file": str(abc)}, {"sha": "${result}"})))
    lines = {
        name.strip("`"): line.strip("`") for name, _, line in rows_of(DOCS / "architecture.md", "Adding a node type")
    }
    with_the_new_modules = f"""
import batonflow.schemas.nodes, batonflow.connectors, batonflow.cli
batonflow.schemas.nodes.__path__.append("nodes")
batonflow.connectors.__path__.append("connectors")
from batonflow.schemas.nodes import checksum
batonflow.schemas.nodes.NODE_TYPES.update({{{lines["NODE_TYPES"]}}})
batonflow.connectors.CONNECTORS.update({{{lines["CONNECTORS"]}}})
batonflow.cli.main()"""
    command = [sys.executable, "-c", with_the_new_modules, "run", "job.bpmn", "--json"]
    done = subprocess.run(command, cwd=cli.folder, env=cli.environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["variables"]["sha"].startswith("ba7816bf8f01cfea")


def links_in(page):
    spans = (span for token in tokens_of(page) for span in token.children or ())
    targets = (span.attrGet("href") or span.attrGet("src") for span in spans if span.type in ("link_open", "image"))
    for path, _, anchor in (target.partition("#") for target in targets if "://" not in target):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors_in(page):
    headings = re.findall(r"(?m)^#+ (.+)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    links = [(page, *link) for page in PAGES for link in links_in(page)]
    broken = [link for link in links if not link[1].exists() or (link[2] and link[2] not in anchors_in(link[1]))]
    assert broken == []
    readme, *others = PAGES
    assert set(others) <= {target for target, _ in links_in(readme)}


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
