"""Debian's Glewlwyd: an OpenID provider, with its own login page, over HTTPS."""

import contextlib
import json
import shutil
import sqlite3
import urllib.request
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from joserfc.jwk import ECKey

from tests.support.certificates import client_context, write_authority, write_pair
from tests.support.programs import require
from tests.support.servers import HOST, Process, Server

CLIENT, CLIENTS_SECRET, PASSWORD = "batonflow", "the-client-secret", "provider's password"
_SCHEMA = Path("/usr/share/dbconfig-common/data/glewlwyd/install/sqlite3")
_CONFIGURATION = """
port={port}; bind_address="{host}"; external_url="{url}"; login_url="login.html"; api_prefix="api";
static_files_path="webapp/"; log_mode="console"; log_level="DEBUG"; cookie_secure=1; hash_algorithm="SHA256";
session_key="GLEWLWYD"; admin_scope="g_admin"; profile_scope="g_profile";
user_module_path="/usr/lib/glewlwyd/user"; client_module_path="/usr/lib/glewlwyd/client";
user_auth_scheme_module_path="no-schemes"; plugin_module_path="/usr/lib/glewlwyd/plugin";
use_secure_connection=true; secure_connection_key_file="server.key"; secure_connection_pem_file="server.crt";
database={{ type="sqlite3"; path="glewlwyd.db"; }};
static_files_mime_types=({{ extension=".html"; mime_type="text/html"; }},
  {{ extension=".css"; mime_type="text/css"; }},
  {{ extension=".json"; mime_type="application/json"; }});
"""


class _Visitor:
    """Keeps its cookies, and follows no redirect."""

    def __init__(self, url):
        self._url, self._opener = url, urllib.request.OpenerDirector()
        self._opener.add_handler(urllib.request.HTTPSHandler(context=client_context()))
        self._opener.add_handler(urllib.request.HTTPCookieProcessor())

    def call(self, method, path, body):
        data, headers = json.dumps(body).encode(), {"Content-Type": "application/json"}
        with self._opener.open(
            urllib.request.Request(f"{self._url}/api/{path}", data, headers, method=method)
        ) as reply:
            assert reply.status == 200, (path, reply.status, reply.read())

    def location_after(self, url):
        with self._opener.open(url) as reply:
            return reply.headers["Location"]


class Glewlwyd(Server):
    """Its refresh tokens work once, and it insists on PKCE."""

    def __init__(self):
        self._program = require("glewlwyd")
        super().__init__()
        self.url = f"https://{HOST}:{self.port}"
        self.issuer, self._admin = f"{self.url}/api/oidc", None
        write_pair(self.folder)
        self.authority = write_authority(self.folder)
        (self.folder / "no-schemes").mkdir()
        webapp = self.folder / "webapp"  # it serves no link, and Debian's folder is full of them
        shutil.copytree("/usr/share/glewlwyd/webapp", webapp, ignore=shutil.ignore_patterns("config.json", "fonts"))
        shutil.copy(next(Path("/etc/glewlwyd").glob("config*/config.json")), webapp)
        (self.folder / "glewlwyd.conf").write_text(_CONFIGURATION.format(port=self.port, host=HOST, url=self.url))
        with contextlib.closing(sqlite3.connect(self.folder / "glewlwyd.db")) as database:
            database.executescript(f"begin; {_SCHEMA.read_text()}; commit")
            groups = '{"multiple": true, "read": true, "write": true}'
            with database:
                changed = "json_set(gumi_parameters, '$.\"data-format\".groups', json(?))"
                database.execute(f"update g_user_module_instance set gumi_parameters = {changed}", [groups])

    def start(self):
        self.process = Process([self._program, "-c", "glewlwyd.conf"], self.folder / "log", cwd=self.folder)
        self.process.wait_for_port(self.port)
        if self._admin is None:
            self._admin = _Visitor(self.url)
            self._admin.call("POST", "auth/", {"username": "admin", "password": "password"})
            self._admin.call("PUT", "scope/openid", {"display_name": "OpenID", "password_required": True})
            self._admin.call("POST", "mod/plugin/", self._plugin(self.issuer))

    def _plugin(self, issuer):
        self.key = ECKey.generate_key("P-256", {"alg": "ES256"}, auto_kid=True)
        claims = {"preferred_username": "username", "groups": "groups"}
        parameters = {
            "iss": issuer,
            "jwks-private": json.dumps({"keys": [self.key.as_dict(private=True)]}),
            "jwks-show": True,
            "access-token-duration": 3600,
            "refresh-token-duration": 86400,
            "code-duration": 600,
            "refresh-token-one-use": "always",
            "auth-type-code-enabled": True,
            "auth-type-refresh-enabled": True,
            "pkce-allowed": True,
            "pkce-required": True,
            "subject-type": "public",
            "allowed-scope": ["openid"],
            "name-claim": "mandatory",
            "claims": [{"name": name, "user-property": held, "mandatory": True} for name, held in claims.items()],
        }
        return {"module": "oidc", "name": "oidc", "display_name": "OpenID", "parameters": parameters}

    def change_key(self, issuer=None):
        self._admin.call("PUT", "mod/plugin/oidc", self._plugin(issuer or self.issuer))
        self._admin.call("PUT", "mod/plugin/oidc/reset", {})

    def settings_for(self, public_url):
        """Registers the server at that address as a client."""
        client = {"client_id": CLIENT, "name": CLIENT, "confidential": True, "client_secret": CLIENTS_SECRET}
        client |= {"redirect_uri": [f"{public_url}/"], "authorization_type": ["code", "refresh_token"], "scope": []}
        self._admin.call("POST", "client/", client | {"token_endpoint_auth_method": ["client_secret_basic"]})
        login = {"oidc_client_id": CLIENT, "oidc_client_secret": CLIENTS_SECRET, "oidc_scopes": ()}
        return {"oidc_issuer": self.issuer, "oidc_ca": self.authority, "public_url": public_url, **login}

    def add_person(self, name, *groups):
        """One who has already agreed to let the client know who they are."""
        person = {"username": name, "name": name.title(), "password": PASSWORD, "scope": ["openid"], "groups": groups}
        self._admin.call("POST", "user/", person)
        self._logged_in(name).call("PUT", f"auth/grant/{CLIENT}", {"scope": "openid"})

    def set_groups(self, name, *groups):
        self._admin.call("PUT", f"user/{name}", {"scope": ["openid"], "groups": groups})

    def disable(self, name):
        self._admin.call("PUT", f"user/{name}", {"enabled": False})

    def delete(self, name):
        self._admin.call("DELETE", f"user/{name}", {})

    def _logged_in(self, name):
        visitor = _Visitor(self.url)
        visitor.call("POST", "auth/", {"username": name, "password": PASSWORD})
        return visitor

    def reply_to(self, url, name):
        """The state and code with which it sends this person back."""
        query = dict(parse_qsl(urlsplit(self._logged_in(name).location_after(f"{url}&g_continue")).query))
        return {"state": query["state"], "code": query["code"]}
