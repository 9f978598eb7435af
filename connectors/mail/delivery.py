"""Hands a mail to a server, in as many SMTP transactions as its limit on recipients needs.

A server delivers nothing before a transaction's final dot, so only the wait after that dot is in doubt.
"""

import contextlib
import re

from aiosmtplib import SMTPException, SMTPRecipientRefused, SMTPResponseException, SMTPStatus

from batonflow.connectors.base import OutcomeLost, Task, TaskFailed
from batonflow.connectors.endpoints import Endpoint
from batonflow.connectors.mail.message import Mail
from batonflow.connectors.mail.pool import Client, Pool, explain, log_in
from batonflow.schemas.nodes.mail import MailInputs

# The standard reply is 452. RFC 5321 has clients read 552 likewise, and some servers only say it in words.
_TOO_MANY = re.compile(r"[45]52 |\d{3} [45]\.5\.3 |.*too many recipients", re.IGNORECASE)
_MOST_NAMED = 20


class Delivery:
    """The sending of one mail, and who has it so far."""

    def __init__(self, task: Task[MailInputs], endpoint: Endpoint, pool: Pool, mail: Mail) -> None:
        self._task = task
        self._endpoint = endpoint
        self._pool = pool
        self._mail = mail
        self.accepted: list[str] = []
        self.refused: dict[str, str] = {}  # each with its reason

    async def run(self) -> None:
        """Once someone has the mail this never fails, because a retry would mail them again."""
        try:
            while self._waiting():
                await self._transaction()
        except TaskFailed as failure:
            if not self.accepted:
                raise
            await self._task.log(f"Warning: the mail was not sent to {', '.join(self._waiting())}: {failure}\n")
            self.refused |= dict.fromkeys(self._waiting(), str(failure))
        if not self.accepted:
            cause = f"the server refused every recipient ({self._reasons()})"
            raise self._endpoint.failure(cause, "recipients_refused")
        self._task.in_doubt = False
        if self.refused:
            share = f"{len(self.refused)} of its {len(self._mail.recipients)} recipients"
            self._task.undelivered = f"the mail did not reach {share} ({self._reasons()})"
        elif self._mail.lacks_addressee:
            self._task.undelivered = "`to` came out empty, so the mail reached only `cc` and `bcc`"

    def _waiting(self) -> list[str]:
        answered = {*self.accepted, *self.refused}
        return [address for address in self._mail.recipients if address not in answered]

    def _reasons(self) -> str:
        return _listed([f"{address}: {reason}" for address, reason in self.refused.items()], "; ")

    async def _transaction(self) -> None:
        endpoint = self._endpoint
        try:
            client, named = await self._on_used_session() or await self._on_new_session()
            if named:
                with client.aborting_on_error():
                    await self._send_content(client, named)
        except SMTPResponseException as error:
            raise endpoint.failure(f"the server refused the mail: {explain(endpoint, error)}", "mail_refused") from None
        except (SMTPException, OSError) as error:
            raise endpoint.failure(f"the mail was not sent: {explain(endpoint, error)}", "connection_failed") from None
        if named:
            self._pool.keep(endpoint.connection, client)
        else:
            client.hang_up()

    async def _on_used_session(self) -> tuple[Client, list[str]] | None:
        """None if there is no such session, or it was dropped, or it has had its quota of mails or recipients."""
        if client := self._pool.take(self._endpoint.connection):
            with contextlib.suppress(SMTPException, OSError), client.aborting_on_error():
                await _name_sender(client, self._endpoint, self._mail)
                return client, await self._name_recipients(client, is_new=False)
        return None

    async def _on_new_session(self) -> tuple[Client, list[str]]:
        # A server that parameters describe always has a password there, even if it takes no login.
        client = await log_in(self._endpoint, self._pool.tokens, only_if_offered=self._task.inputs.from_parameters)
        with client.aborting_on_error():
            try:
                await _name_sender(client, self._endpoint, self._mail)
            except SMTPResponseException as error:
                cause = f"the server refused a mail from {self._mail.sender}: {explain(self._endpoint, error)}"
                raise self._endpoint.failure(cause, "mail_refused") from None
            return client, await self._name_recipients(client, is_new=True)

    async def _name_recipients(self, client: Client, *, is_new: bool) -> list[str]:
        """Those whom the server takes in this transaction."""
        named: list[str] = []
        for address in self._waiting():
            try:
                await client.rcpt(address, encoding="utf-8")
            except SMTPRecipientRefused as error:
                reason = explain(self._endpoint, error)
                is_full = _TOO_MANY.match(f"{error.code} {error.message}")
                if error.code == SMTPStatus.domain_unavailable or (is_full and not named and not is_new):
                    raise  # it is hanging up, or this session may be spent
                if is_full and named:  # a full mailbox gets 452 too, and is told apart when it comes first
                    break
                self.refused[address] = reason
                await self._task.log(f"Warning: the server refused {address}: {reason}\n")
            else:
                named.append(address)
        return named

    async def _send_content(self, client: Client, named: list[str]) -> None:
        task, mail = self._task, self._mail
        # Logged first: once the last mail is out, nothing may wait, lest a timeout make it look unsent.
        if self.accepted:
            await task.log(f"Sent to {len(self.accepted)} of {len(mail.recipients)} recipients so far\n")
        await task.log(f"Sending {mail.message_id} to {', '.join(named)}\n")
        reply = await client.execute_command(b"DATA")
        if reply.code != SMTPStatus.start_input:
            raise SMTPResponseException(reply.code, reply.message)
        await client.write_content(mail.content)
        task.in_doubt = True
        try:
            reply = await client.execute_command(b".")
            if reply.code // 100 not in (2, 4, 5):
                raise SMTPResponseException(reply.code, reply.message)
        except (SMTPException, OSError) as error:
            cause = f"the mail {mail.message_id} was handed over but not confirmed: {explain(self._endpoint, error)}"
            raise OutcomeLost(f"{self._endpoint.label}: {cause}{self._standing(named)}") from None
        if reply.code < 400:
            self.accepted += named
        task.in_doubt = bool(self.accepted)  # a stop between transactions must not lead to a retry
        if reply.code >= 400:
            raise SMTPResponseException(reply.code, reply.message)

    def _standing(self, unconfirmed: list[str]) -> str:
        """Who has the mail and who has not, for the person who decides what happens next."""
        if len(unconfirmed) == len(self._mail.recipients):
            return ""
        groups = {
            "Sent to": self.accepted,
            "In doubt for": unconfirmed,
            "Not sent to": [*self.refused, *self._waiting()[len(unconfirmed) :]],
        }
        return "".join(f". {label} {len(group)}: {_listed(group, ', ')}" for label, group in groups.items() if group)


def _listed(items: list[str], separator: str) -> str:
    more = f"{separator}and {len(items) - _MOST_NAMED} more" if len(items) > _MOST_NAMED else ""
    return separator.join(items[:_MOST_NAMED]) + more


async def _name_sender(client: Client, endpoint: Endpoint, mail: Mail) -> None:
    options = [f"SIZE={len(mail.content)}"] if client.supports_extension("size") else []
    if mail.needs_utf8:
        if not client.supports_extension("smtputf8"):
            addresses = ", ".join(address for address in (mail.sender, *mail.recipients) if not address.isascii())
            raise endpoint.failure(f"the server takes only ASCII addresses (no SMTPUTF8): {addresses}", "bad_address")
        options += ["SMTPUTF8", "BODY=8BITMIME"]
    await client.mail(mail.sender, options=options, encoding="utf-8")
