import os
import subprocess
import sys
from decimal import Decimal

import pytest

from batonflow.connectors import interpreters, load_connector
from batonflow.connectors.base import ConnectorSettings, TaskFailed
from batonflow.connectors.script.process import MAX_STDOUT_CHARACTERS
from batonflow.connectors.script.references import names_read
from batonflow.engine.typed_text import typed_from_text
from batonflow.schemas.nodes.script import ScriptInputs
from tests.support.programs import require
from tests.support.tasks import logged, make_task

HOSTILE = "a b \"c\"; echo x $(touch ran) `touch ran` 'd'\n../<i>${x} * 清算"


@pytest.fixture
def configured():
    return {}


@pytest.fixture
async def run(tmp_path, configured):
    script = load_connector("script", ConnectorSettings(tmp_path, configured))

    async def run(source="", language="bash", assignment=None, **inputs):
        run.task = make_task(ScriptInputs(language=language, source=source, **inputs), tmp_path, **(assignment or {}))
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
    assert [path.read_text() for path in tmp_path.glob(".scripts-*/*")] == [ECHOES[language]]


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


@pytest.mark.parametrize(
    "start",
    [
        '[[ "${BASH_SOURCE[0]}" == "$0" ]] && main "$@"',
        'if [ "$BASH_SOURCE" = "$0" ]; then main "$@"; fi',
        '(return 0 2>/dev/null) || main "$@"',
        '[[ ${#BASH_SOURCE[@]} -eq 1 ]] && main "$@"',
    ],
)
async def test_a_bash_file_behaves_the_same_however_it_was_saved(run, tmp_path, start):
    (tmp_path / "lib.sh").write_text('lib=${BASH_SOURCE[0]##*/}\n[[ "${BASH_SOURCE[0]}" != "$0" ]] || echo wrong\n')
    source = (
        '#!/bin/bash\n. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"\n'
        f'main() {{\n  echo "$0 ${{BASH_SOURCE[0]##*/}} $lib $1 $LINENO"\n}}\n{start}\n'
    )
    file = tmp_path / "night's job.sh"
    crlf = source.replace("\n", "\r\n")
    for saved in (source, crlf, f"\ufeff{source}", crlf.replace("\r", "", 1), source.replace("\n", "\r")):
        file.write_bytes(saved.encode())
        assert (await run(file=str(file), args=["a"]))["stdout"] == f"{file} night's job.sh lib.sh a 4\n"


async def test_files_lie_in_the_folder_of_the_run(run, tmp_path):
    await run("mkdir sub; echo 'pwd' > sub/where.sh")
    assert (await run(file="where.sh", cwd="sub"))["stdout"] == f"{tmp_path}/run-1/sub\n"


async def test_a_snippet_is_run(run):
    assert (await run(snippet="greet@2", assignment={"snippet": "echo hello"}))["stdout"] == "hello\n"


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


async def environment_of(run, assignment=None, **inputs):
    return dict(
        entry.split("=", 1)
        for entry in (await run("env -0", assignment=assignment, **inputs))["stdout"].split("\0")[:-1]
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
        "import json, os\ngiven = json.load(open(os.environ['BATONFLOW_INPUT']))\n"
        "print(len(given), 'big' in os.environ, os.getenv('n'))"
    )
    assert (await run(source, "python", {"variables": variables}))["stdout"] == "44 False 1\n"


async def test_a_script_that_reads_what_was_left_out_does_not_start(run, tmp_path):
    assignment = {"variables": {"ids": " ".join(["6228888001"] * 10_000), "TOTAL": 5, "HOME": "/x"}}
    with pytest.raises(TaskFailed, match=r"'ids'.*over 100,000 bytes.*BATONFLOW_INPUT"):
        await run("touch ran; for id in $ids; do echo $id; done", assignment=assignment)
    assert not list(tmp_path.rglob("ran"))
    with pytest.raises(TaskFailed, match=r"'TOTAL'.*does not declare it"):
        await run(snippet="report", assignment=assignment | {"snippet": "echo $TOTAL"})
    (tmp_path / "main.sh").write_text('. "$(dirname "$0")/lib.sh"')
    (tmp_path / "lib.sh").write_text("echo $ids")
    for inputs in ({"file": str(tmp_path / "main.sh")}, {"source": f"bash {tmp_path}/main.sh"}):
        with pytest.raises(TaskFailed, match="'ids'"):
            await run(assignment=assignment, **inputs)
    from_file = 'ids=$(cut -d\\" -f4 "$BATONFLOW_INPUT"); set -- $ids; echo $# $TOTAL; : $HOME'
    assert (await run(from_file, assignment=assignment, env={"TOTAL": 6}))["stdout"] == "10000 6\n"


@pytest.mark.parametrize(
    ("suffix", "source", "reads"),
    [
        (".sh", 'echo "${ids:-}"', True),
        (".sh", "echo $((ids + 1))", True),
        (".sh", "printenv ids", True),
        (".sh", "ids=$(echo $ids | tr , ' ')", True),
        (".sh", 'IFS=, read -ra all <<< "$ids"', True),
        (".sh", "awk 'BEGIN { print ENVIRON[\"ids\"] }'", True),
        (".sh", "name=ids_$n; echo ${!name}", "ids_0"),
        (".sh", "# loops over $ids\necho $ids_file ids", False),
        (".sh", "while read -r ids; do echo $ids; done", False),
        (".sh", 'echo "looking for ids"; echo "ids=0" >> log; curl "x?a=1&ids=2"; echo $ids', True),
        (".sh", "if true; then n=1 ids=2; fi; echo $ids", False),
        (".sh", "case $1 in\n  a) export ids=2;;\nesac; echo $ids", False),
        (".sh", 'mapfile -t ids < <(jq -r ".ids[]" "$BATONFLOW_INPUT"); echo "${ids[@]}"', False),
        (".py", "os.system('notify $ids')", True),
        (".py", "os.getenv('ids', '')", True),
        (".py", 'os.environ.get(\n"ids")', True),
        (".py", "env = os.environ\nenv.get('ids')", True),
        (".py", "ids = json.load(open(os.environ['BATONFLOW_INPUT']))['ids']", False),
        (".py", "ids = {'ids': os.environ['day']}", False),
        (".pl", "split ' ', $ENV{ids}", True),
        (".pl", "my $ids = 1; print $ids", False),
        (".rb", "ENV.fetch('ids', '')", True),
        (".rb", 'ENV["ids"]', True),
        (".groovy", "System.getenv('ids')", True),
        (".groovy", "System.env.ids", True),
        (".groovy", 'println "$ids"', False),
        (".js", "process.env.ids", True),
        (".php", "$_ENV['ids']", True),
        (".ps1", "$Env:IDS -split ' '", True),
        (".cmd", "for %%i in (%IDS%) do echo %%i", True),
        (".cmd", "echo !ids:~0,5!", True),
        (".cmd", "set ids=1\necho %ids%", False),
    ],
)
def test_how_each_language_reads_its_environment(tmp_path, suffix, source, reads):
    found = names_read(source, suffix, [tmp_path], ["ids", "ids_0"], suffix in (".ps1", ".cmd"), lambda path: None)
    assert found == {True: ["ids"], False: []}.get(reads, [reads])


async def test_u2_only_named_secrets_are_given_and_never_on_disk(run):
    assignment = {"secrets": {"db_password": "hunter2", "other": "x"}}
    result = await run(
        'echo "$db_password,$other"; cat "$BATONFLOW_INPUT"', assignment=assignment, secrets="db_password"
    )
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
        (r"\xff\xfen\x00=\x00\x05\x6e\r\x00\n\x00m\x00=\x001\x00", {"n": "清", "m": 1}),  # UTF-16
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
        (r"printf 'a=1\nb\0=\0002\0'", "UTF-16 is added to other text"),
        ("""echo '{"huge": 1e9999}'""", "'huge' cannot be kept"),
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


async def test_groovy_keeps_java_values_and_names_those_that_it_cannot(run):
    require("groovy")
    source = """
        import java.time.*
        class Trade { String code; LocalDate day }
        TimeZone.default = TimeZone.getTimeZone('Asia/Shanghai')
        def day = LocalDate.of(2027, 1, 4)
        execution.setVariables(day: day, at: day.atTime(9, 30), zoned: day.atStartOfDay(ZoneId.systemDefault()))
        execution.setVariable('old', [Date.parse('yyyyMMdd', '20270104'), java.sql.Date.valueOf(day)])
        execution.setVariable('trades', [(day): [new Trade(code: '600519', day: day)] as Set, (null): 1..2])
        execution.setVariable('odd', [day.dayOfWeek, new File('a/b').toPath(), 'x'.bytes, 0.1f, 1.10, [7] as int[]])
        new File(System.getenv('BATONFLOW_OUTPUT')) << 'n=1'
        def loop = []
        loop << loop
        for (bad in [new Object(), { 1 }, Double.NaN, loop]) {
            try { execution.setVariable('bad', bad) } catch (IllegalArgumentException error) { println error.message }
        }
    """
    assert (await run(source, "groovy"))["stdout"].count("the variable 'bad' cannot be kept") == 4
    assert run.task.outputs == {
        "day": "2027-01-04",
        "at": "2027-01-04T09:30:00",
        "zoned": "2027-01-04T00:00:00+08:00",
        "old": ["2027-01-04T00:00:00+08:00", "2027-01-04"],
        "trades": {"2027-01-04": [{"code": "600519", "day": "2027-01-04"}], "null": [1, 2]},
        "odd": ["MONDAY", "a/b", "eA==", Decimal("0.1"), Decimal("1.10"), [7]],
        "n": 1,
    }


async def test_a_groovy_file_keeps_its_text_however_it_was_saved(run, tmp_path):
    require("groovy")
    file = tmp_path / "job.groovy"
    for saved, encoding in [("utf-8-sig", "utf-8"), ("gbk", "gbk")]:
        file.write_text("execution.setVariable('name', '清算')\r\n", saved)
        await run(language="groovy", file=str(file), encoding=encoding)
        assert run.task.outputs == {"name": "清算"}
    with pytest.raises(TaskFailed, match="is not utf-8 text"):
        await run(language="groovy", file=str(file))


class TestWindowsPowerShell:
    """Debian has no PowerShell, so a program of that name prints the script that it was given."""

    @pytest.fixture
    def configured(self, tmp_path):
        program = tmp_path / "powershell"
        program.write_text('#!/bin/sh\ntest -f "$2" && cat "$3"')
        program.chmod(0o755)
        return {"powershell": [str(program), "-File"]}

    async def test_source_is_never_read_in_the_code_page_by_mistake(self, run, tmp_path):
        assert (await run("'清算'", "powershell"))["stdout"] == "\ufeff'清算'"
        file = tmp_path / "job.ps1"
        file.write_text("'清算'", "utf-8")
        with pytest.raises(TaskFailed, match="UTF-8 with BOM"):
            await run(language="powershell", file=str(file))
        file.write_text("'清算'", "gbk")
        assert (await run(language="powershell", file=str(file), encoding="gbk"))["stdout"] == "'清算'"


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
            "@echo off\nsetlocal EnableDelayedExpansion\necho !value!,%~1\nset > env.txt\n"
            'echo code=000001 > "%BATONFLOW_OUTPUT%"\necho n=7 >> "%BATONFLOW_OUTPUT%"'
        )
        variables = {"value": 'a b "c" & echo x', "perl5opt": "steered"}
        result = await run(source, "bat", {"variables": variables}, args=["one two"])
        assert result["stdout"] == 'a b "c" & echo x,one two\r\n'
        assert run.task.outputs == {"code": "000001", "n": 7}
        assert b"steered" not in (run.task.folder() / "env.txt").read_bytes()
        with pytest.raises(TaskFailed, match="differs only in case"):
            await run("@echo %day%", "cmd", {"variables": {"day": 1, "Day": 2}})
        with pytest.raises(TaskFailed, match="exit code 3"):
            await run("@exit /b 3", "cmd")
        with pytest.raises(TaskFailed, match="from the environment instead"):
            await run("@echo %1", "cmd", args=["a & echo x"])
