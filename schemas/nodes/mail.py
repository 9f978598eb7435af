from collections.abc import Iterator, Mapping
from typing import Annotated

import msgspec

from schemas.nodes.base import NodeInputs, described

_RECIPIENT_INPUTS = ("to", "cc", "bcc")


class MailInputs(NodeInputs, kw_only=True):
    """Sends one mail, in HTML with a plain-text part, and with attachments if there are any."""

    node_type = "mail"

    connection: Annotated[str, described("The smtp or smtps connection")] = "mail"
    sender: Annotated[str, described("The sender, if not the connection's sender or account")] = msgspec.field(
        default="", name="from"
    )
    to: Annotated[str | list[str], described("Recipients, separated by commas or semicolons, or a list")] = ""
    cc: Annotated[str | list[str], described("Recipients of a copy")] = ""
    bcc: Annotated[str | list[str], described("Recipients whom the others do not see")] = ""
    subject: Annotated[str, described("The subject line")] = ""
    body: Annotated[str, described("HTML, as a FreeMarker template", "template", multiline=True)] = ""
    attachments: Annotated[
        str | list[str], described("Files, folders or patterns: one on each line, or a list", "path", multiline=True)
    ] = ""

    @classmethod
    def check(cls, written: Mapping[str, str]) -> Iterator[str]:
        if not any(written.get(name, "").strip() for name in _RECIPIENT_INPUTS):
            yield "the mail has no recipient: give `to`, `cc` or `bcc`"

    @classmethod
    def touches_files(cls, written: Mapping[str, str]) -> bool:
        return bool(written.get("attachments", "").strip())

    def uses_variables(self) -> bool:
        return True

    def connection_name(self) -> str:
        return self.connection
