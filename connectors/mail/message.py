"""Turns a task into the bytes of a mail. It blocks, on the template and on files."""

import base64
import hashlib
import mimetypes
import posixpath
import re
from dataclasses import dataclass
from email.charset import Charset
from email.header import Header
from email.message import Message
from email.mime.multipart import MIMEMultipart
from email.mime.nonmultipart import MIMENonMultipart
from email.mime.text import MIMEText
from email.policy import compat32
from email.utils import formatdate, quote

from batonflow.connectors.base import Task, TaskFailed
from batonflow.connectors.endpoints import Endpoint
from batonflow.connectors.file_patterns import FileInfo, select_own
from batonflow.connectors.mail.addresses import Mailbox, read_mailboxes
from batonflow.connectors.mail.plain_text import plain_text
from batonflow.connectors.templates import fill_in
from batonflow.engine.templates import compile_template
from batonflow.schemas.errors import BadInput
from batonflow.schemas.limits import MIB
from batonflow.schemas.nodes.mail import MailInputs

MAX_ATTACHMENT_BYTES = 100 * MIB  # in one mail
MAX_SUBJECT_LENGTH = 10_000

# Unfolded, because several mail programs lose a file name that is split into continuations.
_POLICY = compat32.clone(linesep="\r\n", max_line_length=0)
_UTF8 = Charset("utf-8")
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+")
_TAG = re.compile(r"<(?:[a-zA-Z][\w:-]*(?:/?>|\s[^<>]*>)|[!/])", re.ASCII)  # not <ops@example.com>, nor a<b


@dataclass(frozen=True)
class Mail:
    """A composed mail, with its envelope."""

    sender: str
    recipients: list[str]
    message_id: str
    content: bytes  # with CRLF line ends, the last line's included
    needs_utf8: bool
    lacks_addressee: bool  # `to` came out empty, so only copies go
    html: str


def compose(task: Task[MailInputs], endpoint: Endpoint) -> Mail:
    inputs = task.inputs
    sender = _sender(inputs.sender, endpoint)
    to, cc, bcc = (read_mailboxes(getattr(inputs, field) or "", field) for field in ("to", "cc", "bcc"))
    recipients: dict[str, str] = {}
    for mailbox in (*to, *cc, *bcc):
        recipients.setdefault(mailbox.address.lower(), mailbox.address)
    if not recipients:
        raise TaskFailed("the mail has no recipient: `to`, `cc` and `bcc` are empty", "bad_address")
    if len(inputs.subject) > MAX_SUBJECT_LENGTH:
        raise TaskFailed(f"`subject` is longer than {MAX_SUBJECT_LENGTH:,} characters", "mail_too_large")
    digest = hashlib.sha256(task.assignment.key.encode()).hexdigest()
    message_id = f"<{digest[:32]}@{sender.address.rpartition('@')[2]}>"
    # Written here because EmailMessage decodes a value that looks like =?utf-8?...?=, line breaks and all.
    headers = {
        "From": _address_header([sender]),
        "To": _address_header(to) or "undisclosed-recipients:;",
        "Cc": _address_header(cc),
        "Subject": _subject_header(_one_line(inputs.subject)),
        "Date": formatdate(localtime=True),
        "Message-ID": message_id,
        "Auto-Submitted": "auto-generated",
    }
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items() if value)
    html = _render(task)
    # No line of base64 holds "=_", so the boundaries need no search of the content.
    parts = [MIMEText(plain_text(html), "plain", "utf-8"), MIMEText(html, "html", "utf-8")]
    body = MIMEMultipart("alternative", "=_text", parts)
    if files := _attached_files(task):
        body = MIMEMultipart("mixed", "=_files", [body, *(_attachment(task, file) for file in files)])
    needs_utf8 = not "".join([sender.address, *recipients]).isascii()
    content = head.encode() + body.as_bytes(policy=_POLICY)
    lacks_addressee = inputs.to is not None and not to and not inputs.unaddressed_ok
    return Mail(sender.address, list(recipients.values()), message_id, content, needs_utf8, lacks_addressee, html)


def _sender(written: str, endpoint: Endpoint) -> Mailbox:
    field, text = ("from", written) if written.strip() else ("sender", endpoint.connection.sender)
    if not text and "@" not in endpoint.user:
        cause = "its account is not a mail address. Set the connection's `sender` or the node's `from`"
        raise endpoint.failure(cause, "bad_address")
    senders = read_mailboxes(text or endpoint.user, field)
    if len(senders) != 1:
        raise TaskFailed(f"`{field}` must be one address, and holds {len(senders)}", "bad_address")
    return senders[0]


def _one_line(text: str) -> str:
    return _CONTROLS.sub(" ", text).strip()


def _is_plain(text: str) -> bool:
    return text.isascii() and "=?" not in text


def _subject_header(subject: str) -> str:
    if _is_plain(subject) and len(subject) < 900:
        return subject
    return Header(subject, _UTF8, header_name="Subject").encode(linesep="\r\n")


def _address_header(mailboxes: list[Mailbox]) -> str:
    def written(mailbox: Mailbox) -> str:
        if not (name := _one_line(mailbox.name)):
            return mailbox.address
        phrase = f'"{quote(name)}"' if _is_plain(name) else Header(name, _UTF8).encode(linesep="\r\n")
        return f"{phrase} <{mailbox.address}>"

    return ",\r\n ".join(map(written, mailboxes))


def _render(task: Task[MailInputs]) -> str:
    try:
        html = fill_in(lambda data: compile_template(task.inputs.body).render(data, html=True), task.assignment)
    except BadInput as error:
        raise TaskFailed(f"`body` cannot be filled in: {error}", "template_failed") from None
    # A body with no markup was typed as text, and its lines are meant as lines.
    return html if _TAG.search(html) else "<br>\n".join(html.strip().replace("<", "&lt;").splitlines())


def _attached_files(task: Task[MailInputs]) -> list[FileInfo]:
    written = task.inputs.attachments
    patterns = [line.strip() for line in written.splitlines()] if isinstance(written, str) else written
    files: dict[str, FileInfo] = {}
    for pattern in filter(None, patterns):
        if not (found := select_own(task, pattern).files):
            raise TaskFailed(f"no file matches the attachment {task.folder() / pattern}", "file_not_found")
        files.update((file.path, file) for file in found)
    if (total := sum(file.size for file in files.values())) > MAX_ATTACHMENT_BYTES:
        limit = f"{MAX_ATTACHMENT_BYTES // MIB} MiB"
        raise TaskFailed(f"the attachments have {total:,} bytes, and the limit is {limit}", "mail_too_large")
    return list(files.values())


def _attachment(task: Task[MailInputs], file: FileInfo) -> Message:
    name = _one_line(posixpath.basename(file.name))
    kind, compression = mimetypes.guess_type("/" + name)
    if kind is None or compression or kind.startswith(("message/", "multipart/")):  # those may not be in base64
        kind = "application/octet-stream"
    try:
        with task.open_to_send(file.path) as source:
            content = source.read(file.size + 1)
    except OSError as error:
        raise TaskFailed(f"cannot read the attachment {file.path}: {error.strerror}", "bad_attachment") from None
    if len(content) != file.size:
        raise TaskFailed(f"the attachment {file.path} is still being written", "bad_attachment")
    # The standard form of the name goes in `filename`; older programs read only an encoded word in `name`.
    plain = _is_plain(name)
    part = MIMENonMultipart(*kind.split("/"))
    part.set_param("name", name if plain else f"=?utf-8?b?{base64.b64encode(name.encode()).decode()}?=")
    part.add_header("Content-Disposition", "attachment", filename=name if plain else ("utf-8", "", name))
    part["Content-Transfer-Encoding"] = "base64"
    part.set_payload(base64.encodebytes(content).decode())
    return part
