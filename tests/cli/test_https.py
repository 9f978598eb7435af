"""Commands against a server that speaks HTTPS, and its key against that server's scripts."""

import trustme

from tests.cli.support import BATONFLOW, publish
from tests.support.certificates import write_pair
from tests.support.diagrams import script
from tests.support.servers import HOST, Process, free_port


def test_commands_trust_the_server_and_its_scripts_see_no_key(cli):
    authority, port, tls = trustme.CA(), free_port(), cli.folder / "tls"
    certificate, key = write_pair(tls, "localhost", authority.create_child_ca())
    authority.cert_pem.write_to_path(cli.folder / "ca.pem")
    command = [BATONFLOW, "serve", "--listen", f"{HOST}:{port}", "--tls-certificate", certificate, "--tls-key", key]
    with Process(command, cli.folder / "log", cwd=cli.folder, env=cli.environment) as server:
        server.wait_until(lambda: "serving as" in server.output())
        began, renewed = cli.folder / "began", cli.folder / "renewed"
        source = f"touch {began}; until [ -e {renewed} ]; do sleep 0.05; done; ! cat {key}"
        publish(cli, "job", script("read", source))
        with cli.spawn("start", "job", "--wait") as waiting:
            server.wait_until(began.exists)
            write_pair(tls, "localhost", authority)
            renewed.touch()
            assert waiting.wait(60) == 0, waiting.communicate()

        token = (cli.folder / "batonflow-data/token").read_text()
        remote = {"BATONFLOW_URL": f"https://localhost:{port}", "BATONFLOW_TOKEN": token}
        assert "BATONFLOW_CA" in cli("jobs", "list", env=remote, exits=2).stderr
        plain = remote | {"BATONFLOW_URL": f"http://{HOST}:{port}"}
        assert "must begin with https://" in cli("jobs", "list", env=plain, exits=2).stderr
        remote["BATONFLOW_CA"] = "ca.pem"
        assert "job" in cli("jobs", "list", env=remote).stdout
        assert (
            "mismatch" in cli("jobs", "list", env=remote | {"BATONFLOW_URL": f"https://{HOST}:{port}"}, exits=2).stderr
        )
