import asyncio
import email
import email.header
import random

import pytest

from batonflow.connectors import load_connector
from batonflow.connectors.base import ConnectorSettings, OutcomeLost, TaskFailed
from batonflow.connectors.mail.message import MAX_ATTACHMENT_BYTES
from batonflow.connectors.mail.pool import Client
from batonflow.schemas.connections import Connection
from batonflow.schemas.nodes.mail import MailInputs
from tests.support.mail_server import PASSWORD, USER, MailServer
from tests.support.servers import HOST, free_port
from tests.support.tasks import logged, make_task
from tests.support.transfers import write_tree


class MailNode:
    def __init__(self, work_folder):
        self.connector = load_connector("mail", ConnectorSettings(work_folder))
        self.folder = work_folder / "run-1"

    async def send(self, connection, variables=None, key="key-1", **inputs):
        inputs = MailInputs(**{"to": "a@example.com"} | inputs)
        self.task = make_task(inputs, self.folder.parent, connection=connection, variables=variables, key=key)
        return await self.connector.run(self.task)


@pytest.fixture
async def node(tmp_path):
    node = MailNode(tmp_path)
    yield node
    await node.connector.close()


@pytest.fixture
def server():
    with MailServer() as server:
        yield server


async def test_a_mail_has_html_with_escaped_values_and_a_plain_text_part(node, server):
    hostile = "<b>${x}</b> & 'q'"
    body = "<p>${run.job}: ${note}</p><ul><#list rows as row><li>${row}</li></#list></ul>"
    result = await node.send(
        server.connection(), {"note": hostile, "rows": ["沪", "深"]}, subject="清算完成", body=body
    )
    [mail] = server.received
    assert (mail.sender, mail.recipients) == (USER, ["a@example.com"])
    assert (mail.message["From"], mail.message["Subject"]) == (USER, "清算完成")
    assert "&lt;b&gt;${x}&lt;/b&gt; &amp;" in mail.body()
    assert mail.body("plain").splitlines() == [f"settle: {hostile}", "", "- 沪", "- 深"]
    message_id = mail.message["Message-ID"]
    assert result == {"accepted": ["a@example.com"], "refused": [], "reasons": {}, "message_id": message_id}
    assert not node.task.in_doubt


async def test_a_body_without_markup_keeps_its_lines(node, server):
    await node.send(server.connection(), body="Done.\n.\nRows: 3")
    assert server.received[0].body().count("<br>") == 2
    assert server.received[0].body("plain").splitlines() == ["Done.", ".", "Rows: 3"]


@pytest.mark.parametrize("line", ["Ask Li <li@example.com>", "See <https://example.com/a>", "Rows where net<gross: 3"])
async def test_an_angle_bracket_that_starts_no_tag_is_text(node, server, line):
    await node.send(server.connection(), body=f"{line}\nDone.")
    assert server.received[0].body("plain").splitlines() == [line, "Done."]


async def test_every_typed_recipient_gets_it_once_and_bcc_is_unseen(node, server):
    to = 'a@example.com;b@example.com，张三 <c@example.com>； "Li, Na" <d@example.com>,'
    await node.send(server.connection(), to=to, cc=["A@example.com", "e@example.com"], bcc="secret@example.com")
    [mail] = server.received
    assert mail.recipients == [f"{name}@example.com" for name in (*"abcde", "secret")]
    assert [address.display_name for address in mail.message["To"].addresses] == ["", "", "张三", "Li, Na"]
    assert b"secret@" not in mail.raw


async def test_the_sender_is_the_nodes_then_the_connections(node, server):
    connection = server.connection(sender="清算 <ops@example.com>")
    await node.send(connection)
    await node.send(connection, sender="risk@example.com")
    assert [mail.message["From"] for mail in server.received] == ["清算 <ops@example.com>", "risk@example.com"]
    assert [mail.sender for mail in server.received] == ["ops@example.com", "risk@example.com"]


async def test_a_subject_stays_one_harmless_line(node, server):
    unchanged = ["=?utf-8?q?a=0ABcc:_x@example.com?=", "日终清算" * 60, "x" * 2000]
    for subject in ["a\r\nBcc: x@example.com\n\nbody\u2028z", *unchanged]:
        await node.send(server.connection(), subject=subject)
    assert [mail.message["Subject"] for mail in server.received] == ["a Bcc: x@example.com body z", *unchanged]
    assert {(*mail.recipients, mail.message["Bcc"]) for mail in server.received} == {("a@example.com", None)}


async def test_m1_attachments_arrive_with_their_names_and_bytes(node, server):
    long_name = "上海证券交易所二〇二五年九月三十日日终清算对账单明细汇总表.xlsx"
    files = {long_name: random.Random(1).randbytes(300_000), 'a "b"; c.csv': b"1\n.\r\n", "old.eml": b""}
    write_tree(node.folder / "out", files)
    await node.send(server.connection(), attachments=f"out/{long_name}\r\n\n  out/*")
    [mail] = server.received
    parts = [(part.get_filename(), part.get_payload(decode=True)) for part in mail.message.iter_attachments()]
    assert parts == list(files.items())
    # As a program that knows nothing of RFC 2231 reads it.
    old_style = email.message_from_bytes(mail.raw).get_payload(1).get_param("name")
    assert email.header.decode_header(old_style) == [(long_name.encode(), "utf-8")]


async def test_bad_input_fails_before_anything_is_sent(node, server):
    write_tree(node.folder, {"huge": b""})
    with (node.folder / "huge").open("wb") as sparse:
        sparse.truncate(MAX_ATTACHMENT_BYTES + 1)
    for inputs, cause in [
        ({"attachments": ["*.csv"]}, r"no file matches the attachment .*\*\.csv"),
        ({"attachments": "huge"}, "the limit is 100 MiB"),
        ({"to": " ; "}, "no recipient"),
        ({"cc": "a@example.com\nBcc: x@example.com"}, "`cc` holds 'Bcc: x@example.com'"),
        ({"sender": "a@example.com, b@example.com"}, "`from` must be one address"),
        ({"body": "${absent}"}, "`body` cannot be filled in.*absent"),
    ]:
        with pytest.raises(TaskFailed, match=cause):
            await node.send(server.connection(), **inputs)
    assert server.logins == []


CLIENTS = [f"client{number}@example.com" for number in range(150)]


def reached(server):
    return [address for mail in server.received for address in mail.recipients]


@pytest.mark.parametrize(
    "reply", ["452 4.5.3 Try later", "552 Over the limit", "550 5.5.3 No", "451 Too many recipients"]
)
async def test_recipients_past_the_servers_limit_go_in_further_transactions(node, server, reply):
    server.most_recipients, server.too_many = 100, reply
    result = await node.send(server.connection(), to=CLIENTS)
    assert reached(server) == result["accepted"] == CLIENTS
    first, second = server.received
    assert first.raw == second.raw and len(server.logins) == 1
    assert (result["refused"], node.task.undelivered, node.task.in_doubt) == ([], None, False)


async def test_a_limit_on_a_sessions_recipients_is_met_with_new_sessions(node, server):
    server.most_in_session = 60
    await node.send(server.connection(), to=CLIENTS)
    assert reached(server) == CLIENTS and len(server.logins) == 3


async def test_a_full_mailbox_is_not_taken_for_the_servers_limit(node, server):
    server.most_recipients = 100
    server.refusals = {CLIENTS[7]: "452 4.2.2 Mailbox full", CLIENTS[120]: "550 Unknown", CLIENTS[149]: "452 Full"}
    result = await node.send(server.connection(), to=CLIENTS)
    assert reached(server) == [address for address in CLIENTS if address not in server.refusals]
    assert result["reasons"] == server.refusals
    assert f"3 of its 150 recipients ({CLIENTS[7]}: 452 4.2.2 Mailbox full; " in node.task.undelivered


@pytest.mark.parametrize("faults", [{"MAIL": "drop"}, {"RCPT": "421 Closing"}, {"RCPT": "452 No"}, {"DATA": "451 No"}])
async def test_a_failed_further_transaction_names_who_was_left_out_and_mails_nobody_twice(node, server, faults):
    server.most_recipients, server.faults, server.faults_after = 100, faults, 1
    result = await node.send(server.connection(), to=CLIENTS)
    assert reached(server) == result["accepted"] == CLIENTS[:100]
    assert result["refused"] == CLIENTS[100:] and CLIENTS[-1] in logged(node.task)
    assert "50 of its 150" in node.task.undelivered and not node.task.in_doubt


async def test_an_unconfirmed_further_transaction_says_who_has_the_mail(node, server):
    server.most_recipients, server.faults, server.faults_after = 2, {"DATA": "drop"}, 1
    standing = "Sent to 2: client0.*client1.*In doubt for 2: client2.*client3.*Not sent to 1: client4"
    with pytest.raises(OutcomeLost, match=standing):
        await node.send(server.connection(), to=CLIENTS[:5])
    assert reached(server) == CLIENTS[:4]


async def test_a_stop_between_transactions_leaves_doubt_so_that_nothing_retries(node, server):
    server.most_recipients, server.faults, server.faults_after = 2, {"MAIL": "451 Wait"}, 1

    async def stopped_at_login(*arguments, **options):
        raise asyncio.CancelledError

    await node.send(server.connection())  # leaves a session, so that only the second transaction logs in
    server.faults_after = 2
    with pytest.MonkeyPatch.context() as patch, pytest.raises(asyncio.CancelledError):
        patch.setattr("batonflow.connectors.mail.delivery.log_in", stopped_at_login)
        await node.send(server.connection(), to=CLIENTS[:3])
    assert node.task.in_doubt and reached(server)[1:] == CLIENTS[:2]


async def test_m2_a_refused_recipient_is_reported_and_gives_no_cause_to_retry(node, server):
    server.refusals["b@example.com"] = "550 No such user"
    result = await node.send(server.connection(), to="a@example.com, b@example.com, c@example.com")
    assert [mail.recipients for mail in server.received] == [["a@example.com", "c@example.com"]] == [result["accepted"]]
    assert (result["refused"], result["reasons"]) == (["b@example.com"], {"b@example.com": "550 No such user"})
    assert "refused b@example.com: 550 No such user" in logged(node.task)
    with pytest.raises(TaskFailed, match=r'"mail".*every recipient.*550 No such user'):
        await node.send(server.connection(), to="b@example.com")
    assert len(server.received) == 1


async def test_a_plain_relay_on_this_host_needs_no_option(node):
    with MailServer(tls=None, login=False) as relay:
        await node.send(relay.connection(), sender=USER)
        assert len(relay.received) == 1


async def test_m3_a_plain_relay_is_used_only_when_the_connection_says_so(node, monkeypatch):
    monkeypatch.setattr("batonflow.connectors.mail.pool._on_this_host", lambda client: False)
    with MailServer(tls=None, login=False) as relay:
        with pytest.raises(TaskFailed, match="`allow_plaintext`"):
            await node.send(relay.connection(), sender=USER)
        connection = relay.connection(allow_plaintext=True)
        with pytest.raises(TaskFailed, match="`sender`"):
            await node.send(connection)
        await node.send(connection, sender=USER)
        assert await node.connector.test(connection) == "Connected without TLS, with no login"
        assert len(relay.received) == 1


async def test_no_password_goes_over_plaintext_by_default(node):
    with MailServer(tls=None) as server:
        with pytest.raises(TaskFailed, match="offers no TLS"):
            await node.send(server.connection())
        assert server.logins == []
        await node.send(server.connection(allow_plaintext=True))
        assert len(server.received) == 1


@pytest.mark.parametrize("tls", ["starttls", "implicit"])
async def test_m3_the_certificate_is_verified(node, tls):
    with MailServer(tls) as server:
        for allow_plaintext in (False, True):
            with pytest.raises(TaskFailed, match="certificate is not trusted"):
                await node.send(server.connection(ca_certificate=None, allow_plaintext=allow_plaintext))
        assert server.logins == []
        await node.send(server.connection())
        assert await node.connector.test(server.connection()) == f"Connected with TLS, and logged in as {USER}"
        assert len(server.received) == 1


async def test_failures_to_connect_name_the_cause_and_no_password(node, server):
    with MailServer("implicit") as silent_until_tls:
        mistaken = silent_until_tls.connection().url.replace("smtps", "smtp")
        for connection, cause in [
            (server.connection(password="x" + PASSWORD), "cannot log in as batch@example.com: 535"),
            (Connection(url=f"smtp://{USER}:{PASSWORD}@{HOST}:{free_port()}"), "Connection refused"),
            (silent_until_tls.connection(url=mistaken, timeout=1), "silent for 1 s"),
            (server.connection(ca_certificate="nonsense"), "not a certificate"),
        ]:
            with pytest.raises(TaskFailed, match=f'"mail".*{cause}') as failure:
                await node.send(connection)
            assert PASSWORD not in str(failure.value)


@pytest.mark.parametrize(
    ("stage", "fault", "outcome"),
    [
        ("MAIL", "553 Not yours", TaskFailed),
        ("RCPT", "drop", TaskFailed),
        ("RCPT", "421 Closing", TaskFailed),
        ("DATA", "554 Spam", TaskFailed),
        ("DATA", "451 Later", TaskFailed),
        ("DATA", "drop", OutcomeLost),
        ("DATA", "stall", OutcomeLost),
    ],
)
async def test_the_outcome_is_lost_only_after_the_final_dot(node, server, stage, fault, outcome):
    server.faults[stage] = fault
    with pytest.raises(outcome, match='connection "mail"'):
        await node.send(server.connection(timeout=2))
    assert node.task.in_doubt == (outcome is OutcomeLost)
    assert len(server.received) == (outcome is OutcomeLost)


async def test_a_link_that_drops_within_the_content_is_a_plain_failure(node, server, monkeypatch):
    write_content = Client.write_content

    async def drop_halfway(client, content):
        await write_content(client, content[:100])
        await asyncio.to_thread(server.drop_sessions)
        while client.is_connected:
            await asyncio.sleep(0.01)
        await write_content(client, content[100:])

    monkeypatch.setattr(Client, "write_content", drop_halfway)
    with pytest.raises(TaskFailed, match="was not sent"):
        await node.send(server.connection())
    assert (node.task.in_doubt, server.received) == (False, [])


@pytest.mark.parametrize("stage", ["RCPT", "DATA"])
async def test_a_stop_is_in_doubt_only_after_the_final_dot(node, server, stage):
    server.faults[stage] = "stall"
    sending = asyncio.create_task(node.send(server.connection()))
    while not (server.received if stage == "DATA" else server.logins):
        await asyncio.sleep(0.01)
    sending.cancel()
    with pytest.raises(asyncio.CancelledError):
        await sending
    assert node.task.in_doubt == (stage == "DATA")


async def test_sessions_are_shared_and_a_dropped_one_is_replaced(node, server):
    connection = server.connection(pool_size=2)
    await asyncio.gather(*(node.send(connection, subject=str(number)) for number in range(8)))
    assert len(server.logins) <= 2
    server.drop_sessions()
    await node.send(connection, subject="8")
    assert sorted(mail.message["Subject"] for mail in server.received) == list("012345678")


async def test_the_message_id_follows_the_idempotency_key(node, server):
    for key in ("one", "one", "two"):
        await node.send(server.connection(), key=key)
    first, repeat, other = (mail.message["Message-ID"] for mail in server.received)
    assert first == repeat != other


async def test_a_non_ascii_address_needs_a_server_with_smtputf8(node, server):
    await node.send(server.connection(), to="张三@example.com")
    assert server.received[0].recipients == ["张三@example.com"]
    with MailServer(enable_SMTPUTF8=False) as old, pytest.raises(TaskFailed, match=r"SMTPUTF8.*张三"):
        await node.send(old.connection(), to="张三@example.com")


async def test_a_mail_above_the_servers_size_is_refused_at_once(node):
    with MailServer(data_size_limit=1000) as small, pytest.raises(TaskFailed, match="552"):
        await node.send(small.connection(), body="x" * 2000)
    assert not node.task.in_doubt
