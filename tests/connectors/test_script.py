import os
import subprocess
import sys
from decimal import Decimal

import pytest

from engine.typed_text import typed_from_text
from schemas.nodes.script import ScriptInputs
from tests.support.programs import require
from tests.support.tasks import logged, make_task
from transport.connectors import interpreters, load_connector
from transport.connectors.base import ConnectorSettings, TaskFailed
from transport.connectors.script.process import MAX_STDOUT_CHARACTERS

HOSTILE = "a b \"c\"; echo x $(touch ran) `touch ran` 'd'\n../<i>${x} * 清算"


@pytest.fixture
def configured():
    return {}


@pytest.fixture
async def run(tmp_path, configured):
    script = load_connector("script", ConnectorSettings(tmp_path, configured))

    async def run(source="", language="bash", grant=None, **inputs):
        run.task = make_task(ScriptInputs(language=language, source=source, **inputs), tmp_path, **(grant or {}))
        return await script.run(run.task)

    yield run
    await script.close()


ECHOES = {
    "bash": 'printf "%s|%s|%s" "$value" "$1" "$2"; echo n=7 >> "$BATONFLOW_OUTPUT"',
    "sh": 'printf "%s|%s|%s" "$value" "$1" "$2"; echo n=7 >> "$BATONFLOW_OUTPUT"',
    "python": "import os, sys\nprint(os.environ['value'], *sys.argv[1:], sep='|', end='')\n"
    "open(os.environ['BATONFLOW_OUTPUT'], 'w').write('n=7')",
    "perl": 'print join "|", $ENV{value}, @ARGV; open my $f, ">", $ENV{BATONFLOW_OUTPUT}; print $f "n=7";',
    "ruby": 'print [ENV["value"], *ARGV].join("|"); File.write(ENV["BATONFLOW_OUTPUT"], "n=7")',
    "groovy": 'print([value, *args].join("|")); execution.setVariable("n", 7)',
}


@pytest.mark.parametrize("language", ECHOES)
async def test_s3_a_value_arrives_as_one_plain_value(run, language, tmp_path):
    require("python3" if language == "python" else language)
    result = await run(ECHOES[language], language, {"variables": {"value": HOSTILE}}, args=["--version", HOSTILE])
    assert result == {"exit_code": 0, "stdout": f"{HOSTILE}|--version|{HOSTILE}", "stdout_truncated": False}
    assert run.task.outputs == {"n": 7}
    assert not run.task.in_doubt
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == [ECHOES[language]]


@pytest.mark.parametrize("padding", [0, 100_000])
async def test_a_script_that_removes_itself_runs_again(run, padding):
    for _ in range(2):
        assert (await run('rm "$0"; echo ran #' + "x" * padding))["stdout"] == "ran\n"


@pytest.mark.parametrize("line", ["false", "false | cat"])
async def test_s4_a_failing_line_fails_the_node_unless_carrying_on_was_chosen(run, line):
    source = f"echo one\n{line}\necho three\necho four\necho five"
    with pytest.raises(TaskFailed, match="exit code 1"):
        await run(source)
    assert logged(run.task) == "one\n"
    assert (await run(source, continue_on_error=True))["stdout"].endswith("five\n")


async def test_s4_a_script_saved_on_windows_runs(run, tmp_path):
    source = '\ufeffif true; then\r\n  echo "$1 $(basename "$0")"\r\nfi\r\n'
    assert (await run(source, args="a"))["stdout"].startswith("a script_")
    (tmp_path / "night's job.sh").write_bytes(source.encode())
    assert (await run(file=str(tmp_path / "night's job.sh"), args=["a"]))["stdout"] == "a night's job.sh\n"


async def test_files_lie_in_the_folder_of_the_run(run, tmp_path):
    await run("mkdir sub; echo 'pwd' > sub/where.sh")
    assert (await run(file="where.sh", cwd="sub"))["stdout"] == f"{tmp_path}/run-1/sub\n"


async def test_a_snippet_is_run(run):
    assert (await run(snippet="greet@2", grant={"snippet": "echo hello"}))["stdout"] == "hello\n"


async def test_a_failure_shows_the_exit_code_and_the_last_lines(run):
    with pytest.raises(TaskFailed) as failure:
        await run('echo n=1 > "$BATONFLOW_OUTPUT"; seq 100 >&2; printf "no ledger" >&2; exit 3')
    assert str(failure.value).splitlines() == [
        "the script ended with exit code 3. Its last lines:",
        *map(str, range(82, 101)),
        "no ledger",
    ]
    assert (failure.value.code, run.task.outputs, run.task.in_doubt) == ("exit_3", None, False)


async def test_s2_megabytes_of_output_neither_block_nor_fill_the_result(run):
    result = await run("head -c 5000000 /dev/zero | tr '\\0' e >&2; head -c 3000000 /dev/zero | tr '\\0' o")
    assert (result["stdout"], result["stdout_truncated"]) == ("o" * MAX_STDOUT_CHARACTERS, True)
    assert (logged(run.task).count("e"), logged(run.task).count("o")) == (5_000_000, 3_000_000)


async def test_s2_output_is_read_in_its_encoding_and_bad_bytes_break_nothing(run):
    source = r"printf '\xc7'; sleep 0.05; printf '\xe5\xcb\xe3 \xff\n'"
    await run(source, encoding="gbk")
    assert logged(run.task) == "清算 \ufffd\n"
    assert "\ufffd" in (await run(source))["stdout"]


async def test_a_secret_printed_in_pieces_reaches_the_log_whole_for_masking(run):
    await run("printf hun; sleep 0.05; echo ter2")
    assert run.task.log_parts == ["hunter2\n"]


async def environment_of(run, grant=None, **inputs):
    return dict(
        entry.split("=", 1) for entry in (await run("env -0", grant=grant, **inputs))["stdout"].split("\0")[:-1]
    )


@pytest.fixture
def executor_settings(monkeypatch):
    monkeypatch.setenv("BATONFLOW_SECRET_KEY", "key")
    monkeypatch.setenv("PGPASSWORD", "key")


async def test_the_environment_is_clean_and_names_the_run(executor_settings, run):
    variables = {"amount": Decimal("1.10"), "ok": True, "none": None, "rows": [1], "BATONFLOW_JOB": "x"}
    found = await environment_of(run, {"variables": variables, "declared": ["BATONFLOW_JOB"]}, env={"MODE": 2})
    assert "key" not in found.values()
    assert [found[name] for name in ("amount", "ok", "none", "rows", "MODE")] == ["1.10", "true", "", "[1]", "2"]
    assert [found[f"BATONFLOW_{name}"] for name in ("RUN_ID", "JOB", "BUSINESS_DATE")] == [
        "run-1",
        "settle",
        "2025-09-30",
    ]


@pytest.mark.parametrize("name", ["BASH_ENV", "PERL5OPT", "https_proxy", "Http_Proxy"])
async def test_a_name_that_could_steer_a_program_needs_declaring(run, name):
    assert name not in await environment_of(run, {"variables": {name: "x"}})
    assert name in logged(run.task).splitlines()[0]
    assert (await environment_of(run, {"variables": {name: "x"}, "declared": [name]}))[name] == "x"


async def test_flattening_obeys_the_same_rule(run):
    found = await environment_of(run, {"variables": {"days": ["a"], "BASH": {"ENV": "x"}}}, flatten=True)
    assert (found["days_0"], found.get("BASH_ENV")) == ("a", None)


async def test_what_the_environment_cannot_hold_is_in_the_input_file(run):
    variables = {f"part{n}": "x" * 90_000 for n in range(40)} | {"big": "x" * 200_000, "nul": "\0", "a=b": 1, "n": 1}
    source = (
        "import json, os\nprint(len(json.load(open(os.environ['BATONFLOW_INPUT']))), os.getenv('big'), os.getenv('n'))"
    )
    assert (await run(source, "python", {"variables": variables}))["stdout"] == "44 None 1\n"


async def test_u2_only_named_secrets_are_given_and_never_on_disk(run):
    grant = {"secrets": {"db_password": "hunter2", "other": "x"}}
    result = await run('echo "$db_password,$other"; cat "$BATONFLOW_INPUT"', grant=grant, secrets="db_password")
    assert result["stdout"] == "hunter2,\n{}"


@pytest.mark.parametrize(
    ("written", "outputs"),
    [
        (
            r"code=000001\r\n\nn = 1.10\nurl=a=b \nrows=[1]",
            {"code": "000001", "n": Decimal("1.10"), "url": "a=b ", "rows": [1]},
        ),
        (r'\xef\xbb\xbf {"n": "7", "big": 1909198862420847982.5}', {"n": "7", "big": Decimal("1909198862420847982.5")}),
        ("", {}),
    ],
)
async def test_outputs(run, written, outputs):
    await run('printf %b "$1" > "$BATONFLOW_OUTPUT"', args=[written])
    assert run.task.outputs == outputs


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (r"printf 'a=1\nstray'", "line 2 is not name=value"),
        ("echo '{broken'", "not valid JSON"),
        (r"printf 'a=\xc7\xe5'", "not utf-8 text"),
        ("head -c 17000000 /dev/zero", "larger than 16 MiB"),
    ],
)
async def test_unreadable_outputs_fail_the_node(run, command, cause):
    with pytest.raises(TaskFailed, match=cause):
        await run(f'{command} > "$BATONFLOW_OUTPUT"')


@pytest.mark.parametrize(
    "text", ["000001", "1e5", "12E3", "null", "True", "+1", "1.", "-0", "[a]", '"a"', "", "9" * 2000]
)
def test_text_that_is_no_plain_value_stays_text(text):
    assert typed_from_text(text) == text


def test_plain_values_are_typed():
    values = [typed_from_text(text) for text in ("0", "-12", "1.10", "false", '{"a": [null]}')]
    assert repr(values) == repr([0, -12, Decimal("1.10"), False, {"a": [None]}])


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"language": "cobol"}, "no interpreter for 'cobol'. It has bash"),
        ({"file": "absent.sh"}, "absent.sh: No such file"),
        ({"cwd": "absent"}, "absent does not exist"),
        ({"snippet": "absent"}, "no snippet 'absent'"),
        ({"secrets": "absent"}, "secret 'absent'"),
        ({"encoding": "absent"}, "encoding 'absent'"),
        ({"env": {"a=b": 1}}, "cannot be an environment variable"),
        ({"args": ["x" * 3_000_000]}, "Argument list too long"),
        ({"args": ["\0"]}, "null byte"),
    ],
)
async def test_a_script_that_cannot_start_says_why(run, inputs, cause):
    with pytest.raises(TaskFailed, match=cause):
        await run("true", **inputs)
    assert not run.task.in_doubt


@pytest.mark.parametrize(
    ("written", "problem"),
    [
        ({}, "there is no script"),
        ({"source": "x", "file": "y"}, "keep one"),
        ({"source": "x", "encoding": "gkb"}, "'gkb' is not known"),
    ],
)
def test_mistakes_are_found_on_publishing(written, problem):
    assert problem in next(ScriptInputs.check({"language": "bash"} | written))


@pytest.mark.parametrize("configured", [{"Snake": [sys.executable, "-I"], "gone": ["/no/such/program"]}])
async def test_a_configured_interpreter_is_offered_if_it_is_installed(run, configured, tmp_path):
    offered = interpreters.available(ConnectorSettings(tmp_path, configured))
    assert offered >= {ScriptInputs.needs({"language": name}) for name in ("SNAKE", "Shell", "python3")}
    assert not offered & {"gone", "cmd"}
    assert (await run("print(6 * 7)", "snake"))["stdout"] == "42\n"


async def test_groovy_reads_and_sets_typed_variables(run):
    require("groovy")
    source = """
        execution.setVariable('total', amount + rows.sum() + execution.getVariable('odd name'))
        execution.setVariable('note', "清算 ${total} ${token.size()} ${execution.getVariable('out')}")
        println note
        System.exit(0)
    """
    variables = {"amount": Decimal("1234567891011.1213141"), "rows": [1, 2], "odd name": 1, "out": "o"}
    result = await run(source, "Groovy", {"variables": variables, "secrets": {"token": "abc"}}, secrets="token")
    note = "清算 1234567891015.1213141 3 o"
    assert run.task.outputs == {"total": Decimal("1234567891015.1213141"), "note": note}
    assert result["stdout"] == f"{note}\n"


async def test_a_groovy_exception_is_shown(run):
    require("groovy")
    with pytest.raises(TaskFailed, match=r"(?s)exit code 1.*no ledger"):
        await run("throw new IllegalStateException('no ledger')", "groovy")


class TestCmd:
    @pytest.fixture
    def configured(self, tmp_path):
        wine, wineserver = require("wine"), require("wineserver", "wine")
        prefix = tmp_path / "wine"
        prefix.mkdir()
        settings = {"WINEPREFIX": str(prefix), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "mscoree,mshtml="}
        quietly = {"env": os.environ | settings, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        # Started here, or Wine's own services would count as the first script's leftovers.
        subprocess.run([wineserver, "-p100"], check=True, **quietly)
        try:
            subprocess.run([wine, "cmd", "/c", "exit"], check=True, **quietly)
            yield {"cmd": ["env", *map("=".join, settings.items()), wine, "cmd", "/c"]}
        finally:
            subprocess.run([wineserver, "-k"], **quietly)  # only the server of this prefix

    async def test_cmd_under_wine(self, run):
        source = (
            "@echo off\nsetlocal EnableDelayedExpansion\necho !value!,%~1,!perl5opt!\n"
            'echo code=000001 > "%BATONFLOW_OUTPUT%"\necho n=7 >> "%BATONFLOW_OUTPUT%"'
        )
        variables = {"value": 'a b "c" & echo x', "perl5opt": "steered"}
        result = await run(source, "bat", {"variables": variables}, args=["one two"])
        assert result["stdout"] == 'a b "c" & echo x,one two,\r\n'
        assert run.task.outputs == {"code": "000001", "n": 7}
        with pytest.raises(TaskFailed, match="exit code 3"):
            await run("@exit /b 3", "cmd")
        with pytest.raises(TaskFailed, match="from the environment instead"):
            await run("@echo %1", "cmd", args=["a & echo x"])
