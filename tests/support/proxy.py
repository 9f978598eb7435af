"""Debian's nginx in front of several servers, set up as docs/deployment.md says."""

from tests.support.programs import require
from tests.support.servers import HOST, Process, Server, free_port

PREFIX = "/batonflow"
_CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
    log_format servers $upstream_addr;
    access_log servers.log servers;
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path f; uwsgi_temp_path u; scgi_temp_path s;
    upstream batonflow {{ {servers} }}
    server {{
        listen {listen};
        location {prefix}/ {{
            proxy_pass http://batonflow/;
            proxy_http_version 1.1;
            proxy_set_header Host $http_host;
            proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
            client_max_body_size 0;
        }}
    }}
}}
"""


class Nginx(Server):
    """Deals requests in turn to the servers that listen at `backends`, and serves them under a path."""

    def __init__(self, servers=2):
        self._program = require("nginx")
        super().__init__()
        self.backends = [f"{HOST}:{free_port()}" for _ in range(servers)]
        self.url = f"http://{HOST}:{self.port}{PREFIX}"

    def start(self):
        # With max_fails=0, a server that a test has restarted is used again at once.
        servers = " ".join(f"server {each} max_fails=0;" for each in self.backends)
        configuration = self.folder / "nginx.conf"
        configuration.write_text(_CONFIGURATION.format(servers=servers, listen=f"{HOST}:{self.port}", prefix=PREFIX))
        command = [self._program, "-e", "stderr", "-p", self.folder, "-c", configuration]
        self.process = Process(command, self.folder / "nginx.log")
        self.process.wait_for_port(self.port)

    def backends_used(self) -> set[str]:
        return set((self.folder / "servers.log").read_text().replace(",", " ").split()) - {"-"}
