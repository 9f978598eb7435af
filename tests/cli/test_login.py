"""docs/sign-in.md from a shell: a server set up by variables, `login`, and what its scripts can see."""

import shlex
import subprocess

from tests.acceptance.manual import DOCS, code_in
from tests.cli.support import BATONFLOW, publish
from tests.support.diagrams import script
from tests.support.servers import HOST, Process, free_port
from tests.support.slapd import BASE, MANAGER, MANAGERS_PASSWORD, PASSWORD, Slapd

PAGE = code_in(DOCS / "sign-in.md")


def test_the_pages_settings_and_commands(cli):
    written = next(code.text for code in PAGE if code.language == "ini")
    variables = dict(shlex.split(line)[0].split("=", 1) for line in written.splitlines())
    login, listing, logout = (
        shlex.split(line, comments=True)[1:]
        for code in PAGE
        if code.language == "sh"
        for line in code.text.splitlines()
    )

    def log_in(password):
        with cli.spawn(*login, stdin=subprocess.PIPE) as process:
            return "".join(process.communicate(f"{password}\n"))

    with Slapd() as slapd:
        slapd.add_group("Batch Ops", slapd.add_person("Ann", uid="ann"))
        own = {"URL": f"{slapd.url},{slapd.starttls_url}", "CA": str(slapd.authority), "BASE": BASE, "BIND_DN": MANAGER}
        variables |= {f"BATONFLOW_LDAP_{name}": value for name, value in own.items()}
        command = [BATONFLOW, "serve", "--listen", f"{HOST}:{free_port()}", "--ldap-bind-password", MANAGERS_PASSWORD]
        with Process(command, cli.folder / "log", cwd=cli.folder, env=cli.environment | variables) as server:
            server.wait_until(lambda: "serving as" in server.output())
            places = f"/proc/{server.pid}/cmdline /proc/{server.pid}/environ - {cli.folder}/state/batonflow"
            looks = (
                f"! env | grep -ars -e {MANAGERS_PASSWORD} -e BATONFLOW_LDAP -e batonflow_session {places} | grep -a ."
            )
            publish(cli, "job", script("look", looks))

            assert "password is wrong" in log_in("wrong")
            assert "as ann" in log_in(PASSWORD)
            assert "job" in cli(*listing).stdout
            assert "you have the role operator" in cli("users", "list", exits=2).stderr
            cli("start", "job", "--wait")
            cli(*logout)
            assert [user["source"] for user in cli.json("users", "list")["items"]] == ["ldap"]

            log_in(PASSWORD)
            cli(
                "users",
                "set",
                "ann",
                "--disable",
                env={"BATONFLOW_TOKEN": (cli.folder / "batonflow-data/token").read_text()},
            )
            assert "has ended" in cli(*listing, exits=2).stderr  # rather than going on as the admin
