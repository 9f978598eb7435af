from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

import msgspec

from batonflow.schemas.nodes.base import NodeInputs, described
from batonflow.schemas.nodes.http import ReplyEncoding, refuse_unknown_encoding
from batonflow.schemas.nodes.script import check_encoding, listed_names
from batonflow.schemas.sentences import say
from batonflow.schemas.values import Variables, as_text


class BeanInputs(NodeInputs):
    """Calls a method of a service that uses Batonflow's SDK or Attemper's, with the run's variables."""

    node_type = "bean"
    default_timeout_ms = 3_600_000

    bean: Annotated[str, described("The name that the service gives it. By default, the job's name")] = ""
    method: Annotated[str, described("By default `execute`, or else the one named like the node's id")] = ""
    mode: Annotated[Literal["sync", "async"], described("With async, the node waits for a callback")] = "sync"
    path: Annotated[str, described("A route of the service's own, instead of a bean and method", "url")] = ""
    http_method: Annotated[Literal["POST", "GET", "PUT", "DELETE"], described("The SDKs take only POST")] = "POST"
    secrets: Annotated[str, described("Names of the secrets to send too, with commas between", "literal")] = ""
    label: Annotated[str, described("What the service is told as the node's name", "literal")] = ""
    other_fields_ok: Annotated[bool, described("Take a reply with other fields and no `success` as a success")] = False
    encoding: ReplyEncoding = ""

    def __post_init__(self) -> None:
        refuse_unknown_encoding(self.encoding)

    @classmethod
    def check(cls, written: Mapping[str, str]) -> Iterator[str]:
        if "path" in written and ("bean" in written or "method" in written):
            yield say("`path` takes the place of `bean` and `method`: keep one or the other")
        yield from check_encoding(written)

    def awaits_callback(self) -> bool:
        return self.mode == "async"

    def uses_variables(self) -> bool:
        return True

    def secret_names(self) -> list[str]:
        return listed_names(self.secrets)


_LONGEST_LOG = 50_000


class TaskResult(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    """How a service says that the call ended, in its reply or in a later signal."""

    success: bool | None = None
    log_key: Any = None
    log_text: Any = None
    param_map: Variables | None = None

    @property
    def failed(self) -> bool:
        return self.success is False

    @property
    def message(self) -> str:
        return ":".join(filter(None, map(as_text, (self.log_key, self.log_text))))[:_LONGEST_LOG]
