from collections.abc import Sequence

import msgspec
from multidict import MultiMapping
from yarl import URL

from batonflow.connectors.base import OutcomeLost, TaskFailed
from batonflow.connectors.excerpt import excerpt
from batonflow.engine.charsets import charset_to_read
from batonflow.schemas.errors import BadInput

# A proxy passed the request on, and got no good answer. The last two are Cloudflare's words for the same.
_FROM_A_PROXY = (502, 504, 520, 524)


class HttpResponse(msgspec.Struct, frozen=True, gc=False):
    """A web service's reply: reading its body, and judging one that is no success."""

    status: int
    headers: MultiMapping[str]
    content: bytes
    url: URL

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def text(self, encoding: str = "", errors: str = "strict") -> str:
        """Raises BadInput for bytes that are not in the reply's charset."""
        charset = charset_to_read(self.headers.get("Content-Type", ""), self.content, encoding)
        try:
            return self.content.decode(charset, errors).removeprefix("\ufeff")
        except UnicodeDecodeError as error:
            raise BadInput(
                f"its body is not {charset} text at byte {error.start}. "
                "Name its encoding, such as gbk, in the input `encoding`"
            ) from None

    def quoted(self, masked: Sequence[str] | None, encoding: str = "", length: int = 2000) -> str:
        """The start of the body, for a message. A byte that is not text shows as its number."""
        return excerpt(self.text(encoding, "backslashreplace"), masked, length=length)

    def failure(self, message: str, code: str, *, changes_nothing: bool = False) -> TaskFailed | OutcomeLost:
        if self.status in _FROM_A_PROXY and not changes_nothing:
            return OutcomeLost(f"{message}. A proxy gives that status when it has lost the service's answer")
        return TaskFailed(message, code)
