"""One SMTP transaction. A server delivers nothing before the final dot, so only the wait after it is in doubt."""

import contextlib

from aiosmtplib import SMTPException, SMTPRecipientRefused, SMTPResponseException, SMTPStatus

from schemas.nodes.mail import MailInputs
from transport.connectors.base import OutcomeLost, Task
from transport.connectors.endpoints import Endpoint
from transport.connectors.mail.message import Mail
from transport.connectors.mail.pool import Client, Pool, explain, log_in


async def deliver(task: Task[MailInputs], endpoint: Endpoint, pool: Pool, mail: Mail) -> dict[str, str]:
    """Returns the reason for each recipient who was refused while others were accepted."""
    with contextlib.ExitStack() as on_failure:
        try:
            client = await _begin(task, endpoint, pool, mail, on_failure)
            refused = await _name_recipients(client, endpoint, mail)
            # Logged first: once the mail is out, nothing may wait, lest a timeout make it look unsent.
            for address, reason in refused.items():
                await task.log(f"Warning: the server refused {address}: {reason}\n")
            accepted = ", ".join(address for address in mail.recipients if address not in refused)
            await task.log(f"Sending {mail.message_id} to {accepted}\n")
            await _send_content(task, client, endpoint, mail)
        except SMTPResponseException as error:
            raise endpoint.failure(f"the server refused the mail: {explain(endpoint, error)}", "mail_refused") from None
        except (SMTPException, OSError) as error:
            raise endpoint.failure(f"the mail was not sent: {explain(endpoint, error)}", "connection_failed") from None
        on_failure.pop_all()
    pool.keep(endpoint.connection, client)
    return refused


async def _begin(
    task: Task[MailInputs], endpoint: Endpoint, pool: Pool, mail: Mail, on_failure: contextlib.ExitStack
) -> Client:
    if client := pool.take(endpoint.connection):
        on_failure.callback(client.abort)
        with contextlib.suppress(SMTPException, OSError):  # it was dropped, or has had its quota of mails
            if client.is_connected:
                await _name_sender(client, endpoint, mail)
                return client
        client.abort()
    # Attemper always has a password, and its JavaMail sends without one where none is asked for.
    client = await log_in(endpoint, only_if_offered=task.inputs.from_parameters)
    on_failure.callback(client.abort)
    try:
        await _name_sender(client, endpoint, mail)
    except SMTPResponseException as error:
        cause = f"the server refused a mail from {mail.sender}: {explain(endpoint, error)}"
        raise endpoint.failure(cause, "mail_refused") from None
    return client


async def _name_sender(client: Client, endpoint: Endpoint, mail: Mail) -> None:
    options = [f"SIZE={len(mail.content)}"] if client.supports_extension("size") else []
    if mail.needs_utf8:
        if not client.supports_extension("smtputf8"):
            addresses = ", ".join(address for address in (mail.sender, *mail.recipients) if not address.isascii())
            raise endpoint.failure(f"the server takes only ASCII addresses (no SMTPUTF8): {addresses}", "bad_address")
        options += ["SMTPUTF8", "BODY=8BITMIME"]
    await client.mail(mail.sender, options=options, encoding="utf-8")


async def _name_recipients(client: Client, endpoint: Endpoint, mail: Mail) -> dict[str, str]:
    refused = {}
    for address in mail.recipients:
        try:
            await client.rcpt(address, encoding="utf-8")
        except SMTPRecipientRefused as error:
            if error.code == SMTPStatus.domain_unavailable:  # it is hanging up
                raise
            refused[address] = explain(endpoint, error)
    if len(refused) == len(mail.recipients):
        reasons = "; ".join(f"{address}: {reason}" for address, reason in refused.items())
        raise endpoint.failure(f"the server refused every recipient ({reasons})", "recipients_refused")
    return refused


async def _send_content(task: Task[MailInputs], client: Client, endpoint: Endpoint, mail: Mail) -> None:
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
        cause = f"the mail {mail.message_id} was handed over but not confirmed: {explain(endpoint, error)}"
        raise OutcomeLost(f"{endpoint.label}: {cause}") from None
    task.in_doubt = False
    if reply.code >= 400:
        raise SMTPResponseException(reply.code, reply.message)
