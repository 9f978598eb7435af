from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

import msgspec

from batonflow.schemas.nodes.base import NodeInputs, described
from batonflow.schemas.nodes.script import check_encoding, encoding_problems
from batonflow.schemas.sentences import say

METHODS = ("GET", "POST", "PUT", "DELETE", "PATCH")

_CONDITION = msgspec.Meta(
    description="A condition on `result`, such as ${result.body.code == 200}. By default, any 2xx status",
    extra={"syntax": "literal", "checked_as": "condition"},
    extra_json_schema={"x-syntax": "literal", "x-multiline": False},
)

ReplyEncoding = Annotated[str, described("The reply's encoding, such as gbk, if it declares none or a wrong one")]


def refuse_unknown_encoding(encoding: str) -> None:
    for problem in encoding_problems(encoding) if encoding else ():
        raise ValueError(problem)


def _method_problems(method: str) -> Iterator[str]:
    if method.strip().upper() not in METHODS:
        yield say("the method '{method}' is not one of {methods}", method=method, methods=", ".join(METHODS))


class HttpInputs(NodeInputs):
    """Calls a web service, and either takes its reply or waits for it to call back."""

    node_type = "http"
    default_timeout_ms = 3_600_000

    url: Annotated[str, described("Absolute, or relative to the connection's or project's address", "url")]
    method: Annotated[
        str,
        described("GET, POST, PUT, DELETE or PATCH. By default GET, or POST if there is a body"),
        msgspec.Meta(examples=list(METHODS)),
    ] = ""
    headers: Annotated[dict[str, Any], described("A JSON object of header names and values", "json")] = {}
    query: Annotated[dict[str, Any], described("A JSON object of values to add to the URL", "json")] = {}
    # Unset rather than None, so that an expression which comes out null does not send every variable.
    body: Annotated[
        Any, described("JSON or text. Without it, POST and PUT send the run's variables", "json", multiline=True)
    ] = msgspec.UNSET
    success: Annotated[str, _CONDITION] = ""
    mode: Annotated[Literal["sync", "async"], described("With async, the node waits for a callback")] = "sync"
    encoding: ReplyEncoding = ""
    # Unset for the same reason: one that comes out null must not send the request to the project.
    connection: Annotated[
        str | msgspec.UnsetType, described("An http or https connection, with the base URL and login")
    ] = msgspec.UNSET
    save_to: Annotated[str | None, described("Stream the reply's body to this file", "path")] = None
    body_file: Annotated[str | None, described("Stream this file as the body", "path")] = None
    files: Annotated[
        list[str] | None, described("Files or patterns for a multipart body, one on each line", "path", multiline=True)
    ] = None
    file_fields: Annotated[
        str, described("The field name of all the files, or one for each line, with commas between")
    ] = "file"

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            has_body = self.body is not msgspec.UNSET or self.sends_files()
            self.method = self.method.strip().upper() or ("POST" if has_body else "GET")
            for problem in _method_problems(self.method):
                raise ValueError(problem)
        refuse_unknown_encoding(self.encoding)

    @classmethod
    def check(cls, written: Mapping[str, str]) -> Iterator[str]:
        method = written.get("method", "").strip()
        if method and "{" not in method:
            yield from _method_problems(method)
        yield from check_encoding(written)
        if "body_file" in written and ("body" in written or "files" in written):
            yield say("`body_file` is the whole body, so it cannot be used with `body` or `files`")

    @classmethod
    def touches_files(cls, written: Mapping[str, str]) -> bool:
        return any(written.get(name, "").strip() for name in ("save_to", "body_file", "files"))

    def connection_name(self) -> str | None:
        return self.connection or None

    def sends_files(self) -> bool:
        return self.body_file is not None or self.files is not None

    def only_reads(self) -> bool:
        return self.method == "GET" and self.mode == "sync"

    def awaits_callback(self) -> bool:
        return self.mode == "async"

    def sends_variables(self) -> bool:
        return self.body is msgspec.UNSET and self.method in ("POST", "PUT") and not self.sends_files()

    def uses_variables(self) -> bool:
        return self.sends_variables() or bool(self.success)

    def may_read(self, variable: str) -> bool:
        return self.sends_variables() or variable in self.success or "\\" in self.success  # an escape may hide a name
