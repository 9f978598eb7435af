"""An SMTP server for tests, in a thread of its own. It keeps what it accepts and passes nothing on."""

import asyncio
import base64
import email
import email.policy
import math
from collections import Counter
from dataclasses import dataclass

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from batonflow.connectors.endpoints import abort
from batonflow.schemas.connections import Connection
from tests.support.certificates import authority_pem, server_context
from tests.support.servers import HOST, free_port

USER = "batch@example.com"
PASSWORD = "s3cret-Pa55"


@dataclass
class Received:
    sender: str
    recipients: list[str]
    raw: bytes

    @property
    def message(self):
        return email.message_from_bytes(self.raw, policy=email.policy.default)

    def body(self, subtype="html") -> str:
        return self.message.get_body([subtype]).get_content()


class MailServer:
    """A context manager. `tls` is "starttls", "implicit" or None; other options go to aiosmtpd's SMTP class.

    `refusals` maps an address to its reply. `faults` maps "MAIL", "RCPT" or "DATA" (after the final dot) to a reply,
    or to "drop" or "stall", which at DATA happen once the mail has been kept. They begin once `faults_after` mails
    have been kept. Past `most_recipients` in a transaction, or `most_in_session`, the reply is `too_many`.
    """

    def __init__(self, tls="starttls", login=True, **options):
        self.port = free_port()
        self.received: list[Received] = []
        self.logins: list[str] = []
        self.tokens: set[str] = set()  # those that XOAUTH2 takes
        self.refusals: dict[str, str] = {}
        self.faults: dict[str, str] = {}
        self.faults_after = 0
        self.most_recipients = self.most_in_session = math.inf
        self.too_many = "452 4.5.3 Too many recipients"
        self._named = Counter()
        self._sessions = set()
        account = f"{USER}@" if login else ""
        self._fields = {"url": f"{'smtps' if tls == 'implicit' else 'smtp'}://{account}{HOST}:{self.port}"}
        if login:
            self._fields["password"] = PASSWORD
            options |= {"authenticator": self._authenticate, "auth_require_tls": tls == "starttls"}
        if tls:
            self._fields["ca_certificate"] = authority_pem()
            options["ssl_context" if tls == "implicit" else "tls_context"] = server_context()
        self._login = login
        self._controller = Controller(self, HOST, self.port, server_hostname="test", ready_timeout=30, **options)

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *exception):
        self.drop_sessions()
        self._controller.stop()

    def connection(self, **changes) -> Connection:
        return Connection(**self._fields | changes)

    def drop_sessions(self):
        async def drop():
            for server in self._sessions:
                if server.transport:
                    abort(server.transport)
            await asyncio.sleep(0)

        asyncio.run_coroutine_threadsafe(drop(), self._controller.loop).result()

    def _authenticate(self, server, session, envelope, mechanism, credentials):
        self.logins.append(credentials.login.decode())
        return AuthResult(success=tuple(credentials) == (USER.encode(), PASSWORD.encode()), handled=False)

    async def auth_XOAUTH2(self, server, arguments):
        sent = base64.b64decode(arguments[1]).decode()
        if any(sent == f"user={USER}\1auth=Bearer {token}\1\1" for token in self.tokens):
            return AuthResult(success=True, auth_data=USER)
        return AuthResult(success=False, handled=False, message=f"535 5.7.3 No good: {sent.split()[1][:-2]}")

    def _fault_at(self, stage):
        return self.faults.get(stage) if len(self.received) >= self.faults_after else None

    async def _fault(self, fault, server):
        if fault == "drop":
            abort(server.transport)
        if fault in ("drop", "stall"):
            await asyncio.sleep(60)  # cancelled when the connection ends
        return fault

    async def handle_MAIL(self, server, session, envelope, address, options):
        self._sessions.add(server)
        if self._login and not session.authenticated:
            return "530 Authentication required"
        if reply := await self._fault(self._fault_at("MAIL"), server):
            return reply
        envelope.mail_from = address
        return "250 OK"

    async def handle_RCPT(self, server, session, envelope, address, options):
        if reply := await self._fault(self._fault_at("RCPT"), server) or self.refusals.get(address):
            return reply
        if len(envelope.rcpt_tos) >= self.most_recipients or self._named[server] >= self.most_in_session:
            return self.too_many
        self._named[server] += 1
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if (fault := self._fault_at("DATA")) in (None, "drop", "stall"):
            self.received.append(Received(envelope.mail_from, envelope.rcpt_tos, envelope.original_content))
        return await self._fault(fault, server) or "250 OK"
