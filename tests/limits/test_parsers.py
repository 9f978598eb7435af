"""Limits on what is read and evaluated, with no server."""

import io
import zipfile
from pathlib import Path

import msgspec
import openpyxl
import pytest

from batonflow.attemper.export import read_export
from batonflow.checks import check_settings
from batonflow.definitions import read_folder
from batonflow.definitions.yaml_tree import _SIZE_OF_A_NODE, parse_yaml
from batonflow.engine.bpmn import read_plan
from batonflow.engine.durations import parse_duration_ms
from batonflow.engine.expressions import compile_text
from batonflow.engine.names import check_name
from batonflow.engine.schedules import compile_schedule
from batonflow.engine.starts import parse_business_date
from batonflow.engine.templates import compile_template
from batonflow.schemas.errors import BadInput, TooLarge
from batonflow.schemas.settings import Settings
from batonflow.schemas.triggers import CalendarOffsetTrigger, CronTrigger
from batonflow.schemas.values import decode_json, normalise
from batonflow.services.calendar_files import read_calendar_dates
from tests.limits.page import FIGURES, stated
from tests.support.diagrams import END, START, chain, diagram, element, path, task


def evaluate(source, **scope):
    return compile_text(f"${{{source}}}")(scope)


def render(source, **data):
    return compile_template(source).render(data, html=False)


def read_extension(xml):
    """Another modeller's markup, four levels down."""
    return read_plan(chain(element("task", "a", f"<extensionElements>{xml}</extensionElements>")))


def nested_xml(depth):
    return read_extension('<x xmlns="urn:other">' * (depth - 4) + "</x>" * (depth - 4))


def long_sum(tokens):
    """`a or a or ...`, which is not limited in depth. The closing brace is a symbol too."""
    pairs, odd = divmod(tokens - 2, 2)
    return evaluate("!" * odd + "a" + " or a" * pairs, a=True)


def passes(count):
    cardinality = f"<loopCardinality>{count}</loopCardinality>"
    loop = element("multiInstanceLoopCharacteristics", "loop", cardinality)
    return read_plan(chain(task("a", loop=loop))).nodes["a"]


RECURSION = "<#macro m n><#if (n > 1)><@m n - 1/></#if></#macro><@m depth/>done"

# The row, then what to do at a given size, and words of the refusal.
EDGES = {
    "Name of a job or other definition": (lambda n: check_name("清" * n, "job") or True, "up to 64"),
    "Nesting of a value": (lambda n: normalise(decode_json("[" * n + "1" + "]" * n)), "nested more than 64"),
    "Digits in a number": (lambda n: evaluate("n + 0", n=normalise(decode_json("9" * n))), "more than 1000 digits"),
    "Passes of a loop": (passes, "500,000"),
    "Diagram, or file in a definitions folder": (lambda n: read_plan(chain(task("a")).ljust(n)), "8 MiB"),
    "Nesting of XML": (nested_xml, "256"),
    "Attributes of an element": (
        lambda n: read_extension('<x xmlns="urn:other" ' + " ".join(f'a{i}=""' for i in range(n)) + "/>"),
        "200 attributes",
    ),
    "Retries of a node": (lambda n: read_plan(chain(task("a", retries=n))), "retries"),
    "Backoff factor": (lambda n: read_plan(chain(task("a", retries=1, retryBackoff=n))), "1 to 100"),
    "Duration": (lambda n: parse_duration_ms(f"P{n}D"), "1,000 years"),
    "Words and symbols in an expression": (long_sum, "10,000 words"),
    "Nesting or chaining in an expression, apart from chains of `and` or `or`": (
        lambda n: evaluate(" + ".join("a" * n), a=1),
        "100 levels",
    ),
    "Text that an expression or template builds": (lambda n: compile_text("${a}!")({"a": "x" * (n - 1)}), "16,777,216"),
    "Date pattern": (lambda n: render("${day?date.iso?string(p)}", day="2025-09-30", p="-" * n), "at most 200"),
    "Number pattern": (lambda n: render("${1?string(p)}", p="0" * n), "at most 200"),
    "Template": (lambda n: render("x" * n), "2,097,152"),
    "Tags and interpolations in a template": (lambda n: render("<#---->" * (n - 1) + "${1}"), "50,000"),
    "Nesting of directives": (lambda n: render("<#if true>" * n + "x" + "</#if>" * n), "40 levels"),
    "Nesting in a template's expression": (
        lambda n: render("${" + "(" * (n - 1) + "1" + ")" * (n - 1) + "}"),
        "40 levels",
    ),
    "Depth of macro and function calls": (lambda n: render(RECURSION, depth=n), "50 levels"),
    "End of a range": (lambda n: render("${(1..n)?size}", n=n), "2,147,483,648"),
    "Partitions": (lambda n: check_settings(Settings(data=Path("unused"), partitions=n)) or True, "256"),
}


def check_edge(attempt, accepted, refused, cause):
    assert attempt(accepted)
    with pytest.raises((BadInput, TooLarge), match=cause):
        attempt(refused)


@pytest.mark.parametrize("what", EDGES)
def test_the_limit_is_accepted_and_one_more_is_refused(what):
    attempt, cause = EDGES[what]
    check_edge(attempt, stated(what), stated(what) + 1, cause)


def test_a_templates_output():
    most = stated("Text that an expression or template builds")
    check_edge(lambda n: render("${a}!", a="x" * (n - 1)), most, most + 1, "16,777,216")


def test_a_templates_steps(monkeypatch):
    monkeypatch.setattr("batonflow.engine.templates.rendering.MAX_STEPS", 10_000)
    check_edge(lambda n: render("<#list 1..n as i></#list>done", n=n), 9990, 10_001, "10,000 steps")


def test_flows_upstream_of_inclusive_joins(monkeypatch):
    def read(count):
        ids = [f"t{number}" for number in range(count - 2)]
        nodes = [element("task", id) for id in ids]
        flows = path("start", *ids, "join", "end") + path("start", "join")
        return read_plan(diagram(START, END, *nodes, element("inclusiveGateway", "join"), flows))

    monkeypatch.setattr("batonflow.engine.bpmn.paths.MAX_UPSTREAM_FLOWS", 50)
    check_edge(read, 50, 51, "over 50 flows")


def test_yaml_aliases():
    most = stated("Text that YAML aliases add to a file")
    check_edge(
        lambda n: parse_yaml(b"a: &a " + b"x" * n + b"\nb: *a"),
        most - _SIZE_OF_A_NODE,
        most - _SIZE_OF_A_NODE + 1,
        "repeat too much",
    )


@pytest.mark.parametrize(
    "read",
    [
        lambda year: parse_business_date(f"{year}-06-01"),
        lambda year: read_calendar_dates(b"%d-06-01" % year, "a.txt"),
        lambda year: compile_schedule(CronTrigger(expression="@daily", start=f"{year}-06-01"), None, "UTC"),
    ],
)
def test_years(read):
    first, last = FIGURES["Years of triggers, business dates and calendar files"]
    check_edge(read, first, first - 1, str(first))
    check_edge(read, last, last + 1, str(last))


def test_calendar_files():
    def read_text(size):
        return read_calendar_dates((b"2025-10-01\n" + (b"#" + b"x" * 99_998 + b"\n") * 90)[:size], "a.txt")

    def read_workbook(size):
        book, data = openpyxl.Workbook(), io.BytesIO()
        book.active.append(["2025-10-01"])
        book.save(data)
        with zipfile.ZipFile(data, "a", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("padding", bytes(size - sum(member.file_size for member in archive.infolist())))
        return read_calendar_dates(data.getvalue(), "a.xlsx")

    packed, unpacked = FIGURES["Calendar file"]
    check_edge(read_text, packed, packed + 1, "8 MiB")
    check_edge(read_workbook, unpacked, unpacked + 1, "32 MiB")


def test_rows_of_a_calendar_file(monkeypatch):
    monkeypatch.setattr("batonflow.services.calendar_files.tables.MAX_CALENDAR_DATES", 500)
    check_edge(lambda n: read_calendar_dates(b"2025-10-01\n" * n, "a.txt"), 500, 501, "500 rows")


def test_an_export_from_attemper(tmp_path):
    def read(size, files):
        with zipfile.ZipFile(tmp_path / "jobs.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("job.json", b"[]".ljust(size))
            for number in range(1, files):
                archive.writestr(f"{number}/", b"")
        return read_export(tmp_path / "jobs.zip").jobs == []

    size, files = FIGURES["An export from Attemper"]
    check_edge(lambda n: read(n, 1), size, size + 1, "12 MiB")
    check_edge(lambda n: read(2, n), files, files + 1, "10,000 files")


@pytest.mark.parametrize(("extra", "count"), [(0, "1000"), (1, "more than 1,000")])
def test_errors_listed_for_a_diagram(extra, count):
    most = stated("Errors listed for a diagram; reading stops there")
    with pytest.raises(BadInput, match=f"has {count} errors") as refusal:
        read_plan(chain(task("a"), extra="<tsak/>" * (most + extra)))
    assert len(refusal.value.problems) == most


@pytest.mark.parametrize(
    ("what", "name", "make", "cause"),
    [
        ("Diagram, or file in a definitions folder", "job.yaml", lambda n: "{}".ljust(n), "8 MiB"),
        ("Snippet", "snippets/tidy.sh", lambda n: "清" * n, "1,048,576 characters"),
    ],
)
def test_files_of_a_definitions_folder(tmp_path, what, name, make, cause):
    def read(size):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(make(size), "utf-8")
        return read_folder(tmp_path).places

    check_edge(read, stated(what), stated(what) + 1, cause)


def test_digits_of_a_fraction():
    most = stated("Digits in a number")
    check_edge(lambda n: normalise(decode_json("1." + "5" * (n - 1))), most, most + 1, "more than 1000 digits")


def test_an_offset_to_earlier_days():
    most = stated("A trigger's `outer_offset`")
    assert msgspec.convert({"outer_offset": -most}, CalendarOffsetTrigger).outer_offset == -most
    with pytest.raises(msgspec.ValidationError, match=f">= -{most}"):
        msgspec.convert({"outer_offset": -most - 1}, CalendarOffsetTrigger)
