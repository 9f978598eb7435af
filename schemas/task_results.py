"""How a service says that a `bean` node's call ended, in its reply or in a later signal."""

from typing import Any

import msgspec

from batonflow.schemas.values import Variables, as_text

_LONGEST_LOG = 50_000


class TaskResult(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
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
