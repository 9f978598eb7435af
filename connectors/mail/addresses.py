"""Reads mail addresses as people type and paste them. What is not clearly an address is refused, never dropped."""

import re
import unicodedata
from dataclasses import dataclass

from batonflow.connectors.base import TaskFailed

MAX_RECIPIENTS = 10_000
_LONGEST_ENTRY = 500

# Separators count only outside quotes and brackets.
_ENTRY = re.compile(
    r'(?:"(?:[^"\\\r\n]|\\.){0,200}"|“[^”\r\n]{0,200}”|[(（][^()（）@\r\n]{0,200}[)）]|[^,;，；、\r\n])+'
)
_NAME_FIRST = re.compile(r'(?P<name>"(?:[^"\\]|\\.)*"\s*|[^<>＜＞@＠]*|\S+\s*)[<＜](?P<address>[^<>＜＞]+)[>＞]')
_NAME_LAST = re.compile(r"(?P<address>[^\s(（]+)\s*[(（](?P<name>[^@＠]*)[)）]")
_ATOM = r"[\w!#$%&'*+/=?^`{|}~-]+"
_ADDRESS = re.compile(rf"(?P<local>{_ATOM}(?:\.{_ATOM})*)@(?P<domain>[\w-]+(?:\.[\w-]+)*)")
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u202a\u202c\ufeff"))  # they come along with pasted text


@dataclass(frozen=True, slots=True)
class Mailbox:
    """An address, and the name that is shown with it."""

    address: str
    name: str = ""


def read_mailboxes(written: str | list[str], field: str) -> list[Mailbox]:
    mailboxes: list[Mailbox] = []
    for text in [written] if isinstance(written, str) else written:
        for entry in _ENTRY.finditer(text.translate(_INVISIBLE)):
            try:
                mailboxes += _read_entry(entry[0].strip())
            except ValueError:
                raise TaskFailed(
                    f"`{field}` holds {entry[0].strip()[:100]!r}, which is not a mail address. "
                    'Write ops@example.com or Ops <ops@example.com>, and quote a name with a comma: "Li, Na" <...>',
                    "bad_address",
                ) from None
            if len(mailboxes) > MAX_RECIPIENTS:
                raise TaskFailed(f"`{field}` holds more than {MAX_RECIPIENTS:,} addresses", "bad_address")
    return mailboxes


def _read_entry(entry: str) -> list[Mailbox]:
    named = len(entry) <= _LONGEST_ENTRY and (_NAME_FIRST.fullmatch(entry) or _NAME_LAST.fullmatch(entry))
    if not named:
        return [Mailbox(_read_address(word)) for word in entry.split()]
    address, name = _read_address(named["address"].strip()), named["name"].strip()
    if len(name) > 1 and name[0] + name[-1] in ('""', "''", "“”"):
        name = re.sub(r"\\(.)", r"\1", name[1:-1])
    elif "@" in name and name.lower() != address.lower():
        raise ValueError("two addresses with no separator")
    return [Mailbox(address, name)]


def _read_address(text: str) -> str:
    found = _ADDRESS.fullmatch(unicodedata.normalize("NFKC", text).replace("。", ".").removeprefix("mailto:"))
    if not found or len(text) > 254:
        raise ValueError("not an address")
    return f"{found['local']}@{found['domain'].encode('idna').decode()}"
