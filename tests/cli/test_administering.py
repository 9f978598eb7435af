import subprocess

from tests.support.diagrams import chain, task


def test_a_tenant_gets_a_user_and_a_token(served):
    assert "pools: a, b" in served("tenants", "set", "east", "--pool", "b", "--pool", "a").stdout
    assert "a,b" in served("tenants", "list").stdout
    with served.spawn("users", "add", "ann", "--role", "author", "--tenant", "east", stdin=subprocess.PIPE) as adding:
        assert "Added ann" in adding.communicate("a good password\r\n")[0]
    assert "already" in served("users", "add", "ann", "--tenant", "east", exits=2).stderr
    served("users", "set", "ann", "--disable", "--tenant", "east", "--reason", "on leave")
    token = served.json("tokens", "create", "ci", "--tenant", "east")
    east = {"BATONFLOW_TOKEN": token["token"]}
    assert served("users", "list", env=east).stdout.split()[-4:] == ["ann", "author", "disabled", "local"]
    assert "on leave" in served("audit", "--about", "ann", env=east).stdout
    served("users", "delete", "ann", env=east)
    assert token["id"] in served("tokens", "list", env=east).stdout
    served("tokens", "revoke", token["id"], env=east)
    assert "revoked" in served("jobs", "list", env=east, exits=2).stderr


def test_jobs_and_versions(served):
    for node in ("first", "second"):
        served.write("flows/fees.bpmn", chain(task(node), job="fees"))
        served("apply", "flows")
    assert "version 3" in served("versions", "rollback", "fees", "1").stdout
    assert served("versions", "list", "fees").stdout.splitlines()[1].endswith("current")
    served("versions", "save", "fees", "2", "two.bpmn")
    assert (served.folder / "two.bpmn").read_bytes() == chain(task("second"), job="fees")
    served("jobs", "copy", "fees", "spare")
    served("jobs", "disable", "spare")
    served("jobs", "delete", "fees", "--yes")
    assert served("jobs", "list").stdout.split()[5:] == ["spare", "1", "disabled", "root"]
    served("jobs", "enable", "spare")
    assert served.json("jobs", "list")["items"][0]["enabled"]


def test_a_disabled_job_stays_so_until_its_file_says_otherwise(served):
    def enabled_after(fields):
        served.write("stopped/stopped.yaml", fields)
        served("apply", "stopped")
        return next(job["enabled"] for job in served.json("jobs", "list")["items"] if job["name"] == "stopped")

    assert enabled_after("description: first")
    served("jobs", "disable", "stopped")
    assert not enabled_after("description: second")
    again = served("apply", "stopped")
    assert "it stays disabled" in again.stdout + again.stderr
    assert enabled_after("enabled: true")


def test_the_key_is_rotated_beside_a_running_server(served):
    key_file = served.folder / "elsewhere/secret-key"
    old = key_file.read_text()
    assert "no database" in served("rotate-key", exits=2).stderr
    served("rotate-key", "--data", "elsewhere")
    assert key_file.read_text() != old
    assert "rotate_key" in served("audit").stdout


def test_a_new_key_is_trimmed_as_a_server_trims_it(served):
    current = (served.folder / "elsewhere/secret-key").read_text()
    keys = {"BATONFLOW_SECRET_KEY": current, "BATONFLOW_NEW_SECRET_KEY": "read from a file\n"}
    served("rotate-key", "--data", "elsewhere", env=keys)
    served("backup", "kept.bak", "--data", "elsewhere", "--with-key", env={"BATONFLOW_SECRET_KEY": "read from a file"})


def test_a_resource_comes_from_a_folder_and_holds_its_tasks_back(served):
    served.write("flows/fees.bpmn", chain(task("post", resources="books"), job="fees"))
    assert "there is no resource named books" in served("validate", "flows", exits=2).stdout
    served.write("flows/resources.yaml", "books: {capacity: 0, description: The ledger}")
    served.write("flows/connections.yaml", "db: {url: 'postgresql://db/books', resources: [books]}")
    served("apply", "flows")
    run = served.json("start", "fees")
    assert "whose capacity is 0" in served("show", run["id"]).stdout
    assert "0 of 0 held, 1 waiting" in served("resources", "show", "books").stdout
    assert "node post of job fees" in served("resources", "delete", "books", exits=2).stderr

    served("resources", "set", "books", "2")
    assert "The ledger" in served("resources", "list").stdout
    served("export", "out")
    assert "capacity: 2" in (served.folder / "out/resources.yaml").read_text()
    assert served.json("apply", "out")["changes"] == []
