from collections.abc import Iterator, Mapping
from typing import Annotated

import msgspec

from batonflow.schemas.nodes.base import NodeInputs, described
from batonflow.schemas.sentences import say

_RECIPIENT_INPUTS = ("to", "cc", "bcc")


class MailInputs(NodeInputs, kw_only=True):
    """Sends one mail, in HTML with a plain-text part, and with attachments if there are any."""

    node_type = "mail"

    connection: Annotated[str, described("The smtp or smtps connection")] = "mail"
    sender: Annotated[str, described("The sender, if not the connection's sender or account")] = msgspec.field(
        default="", name="from"
    )
    # None if it was not written, which is not the same as an address that came out empty.
    to: Annotated[str | list[str] | None, described("Recipients, separated by commas or semicolons, or a list")] = None
    cc: Annotated[str | list[str], described("Recipients of a copy")] = ""
    bcc: Annotated[str | list[str], described("Recipients whom the others do not see")] = ""
    subject: Annotated[str, described("The subject line")] = ""
    body: Annotated[str, described("HTML, as a FreeMarker template", "template", multiline=True)] = ""
    attachments: Annotated[
        str | list[str], described("Files, folders or patterns: one on each line, or a list", "path", multiline=True)
    ] = ""
    unaddressed_ok: Annotated[bool, described("With no recipient, send nothing and succeed")] = False
    text_parameter: Annotated[str, described("A parameter whose stored text is the template", "literal")] = ""
    from_parameters: Annotated[bool, described("Take the server from Attemper's parameters, if there are any")] = False
    password: Annotated[str, described("With from_parameters: the password, if no parameter holds it")] = ""

    @classmethod
    def check(cls, written: Mapping[str, str]) -> Iterator[str]:
        if "unaddressed_ok" not in written and not any(written.get(name, "").strip() for name in _RECIPIENT_INPUTS):
            yield say("the mail has no recipient: give `to`, `cc` or `bcc`")

    @classmethod
    def touches_files(cls, written: Mapping[str, str]) -> bool:
        return bool(written.get("attachments", "").strip())

    def uses_variables(self) -> bool:
        return True

    def sends_nothing(self) -> bool:
        return self.unaddressed_ok and not "".join([*(self.to or ""), *self.cc, *self.bcc]).strip()

    def connection_name(self) -> str | None:
        return None if self.from_parameters or self.sends_nothing() else self.connection
