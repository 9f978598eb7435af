"""Debian's slapd, which answers only over TLS and knows the attributes of Active Directory that we read."""

import contextlib
import subprocess

import pytest

from tests.support.certificates import write_authority, write_pair
from tests.support.programs import require
from tests.support.servers import HOST, Process, Server, free_port

BASE = "dc=bank,dc=example"
MANAGER, MANAGERS_PASSWORD = f"cn=manager,{BASE}", "the-bind-password"
PASSWORD = "directory 电池 (1)*"
_TEXT = "EQUALITY caseIgnoreMatch SYNTAX 1.3.6.1.4.1.1466.115.121.1.15"
_CONFIGURATION = f"""
include /etc/ldap/schema/core.schema
include /etc/ldap/schema/cosine.schema
include /etc/ldap/schema/nis.schema
include /etc/ldap/schema/inetorgperson.schema
attributetype (1.2.840.113556.1.4.221 NAME 'sAMAccountName' {_TEXT})
attributetype (1.2.840.113556.1.4.656 NAME 'userPrincipalName' {_TEXT})
attributetype (1.2.840.113556.1.4.8 NAME 'userAccountControl' {_TEXT})
attributetype (1.2.840.113556.1.4.159 NAME 'accountExpires' {_TEXT})
attributetype (1.2.840.113556.1.4.2 NAME 'objectGUID' EQUALITY octetStringMatch SYNTAX 1.3.6.1.4.1.1466.115.121.1.40)
moduleload /usr/lib/ldap/back_mdb
TLSCertificateFile server.crt
TLSCertificateKeyFile server.key
security tls=1
# As Active Directory does, take a name with an empty password for an anonymous login.
allow bind_anon_dn
database mdb
dbnosync
directory .
suffix {BASE}
rootdn {MANAGER}
rootpw {MANAGERS_PASSWORD}
"""


class Slapd(Server):
    def __init__(self):
        self._program, self._ldap = require("slapd"), pytest.importorskip("ldap")
        super().__init__()
        self.url, self.starttls_url = f"ldaps://{HOST}:{self.port}", f"ldap://{HOST}:{free_port()}"
        self.misnamed_url = f"ldaps://127.0.0.2:{self.port}"  # not in its certificate
        write_pair(self.folder)
        self.authority = write_authority(self.folder)
        (self.folder / "slapd.conf").write_text(_CONFIGURATION)
        root = f"dn: {BASE}\nobjectClass: domain\ndc: bank\n"
        subprocess.run(
            [self._program, "-T", "add", "-f", "slapd.conf"], input=root, text=True, cwd=self.folder, check=True
        )

    @property
    def settings(self):
        login = {"ldap_bind_dn": MANAGER, "ldap_bind_password": MANAGERS_PASSWORD}
        return {"ldap_urls": (self.url,), "ldap_ca": self.authority, "ldap_base": BASE, **login}

    def start(self):
        command = [
            self._program,
            "-d",
            "0",
            "-f",
            "slapd.conf",
            "-h",
            f"{self.starttls_url} {self.misnamed_url} {self.url}",
        ]
        self.process = Process(command, self.folder / "log", cwd=self.folder)
        self.process.wait_for_port(self.port)

    @contextlib.contextmanager
    def _managing(self):
        connection = self._ldap.initialize(self.url)
        connection.set_option(self._ldap.OPT_X_TLS_CACERTFILE, str(self.authority))
        connection.set_option(self._ldap.OPT_X_TLS_NEWCTX, 0)
        connection.simple_bind_s(MANAGER, MANAGERS_PASSWORD)
        yield connection
        connection.unbind_s()

    def add(self, cn, kind, under=BASE, **attributes):
        dn = f"cn={self._ldap.dn.escape_dn_chars(cn)},{under}"
        attributes = {"objectClass": [kind, "extensibleObject"], "cn": cn, **attributes}
        with self._managing() as connection:
            connection.add_s(dn, [(name, _values(value)) for name, value in attributes.items()])
        return dn

    def add_person(self, cn, **attributes):
        return self.add(cn, "inetOrgPerson", sn=cn, userPassword=PASSWORD, **attributes)

    def add_group(self, cn, *members, under=BASE):
        return self.add(cn, "groupOfNames", under, member=[MANAGER, *members])

    def set(self, dn, **attributes):
        with self._managing() as connection:
            connection.modify_s(
                dn, [(self._ldap.MOD_REPLACE, name, _values(each)) for name, each in attributes.items()]
            )

    def delete(self, dn):
        with self._managing() as connection:
            connection.delete_s(dn)


def _values(value):
    return [each if isinstance(each, bytes) else each.encode() for each in (value if type(value) is list else [value])]
