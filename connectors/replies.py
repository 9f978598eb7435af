import math
import time
from collections.abc import Sequence
from email.utils import mktime_tz, parsedate_tz

import msgspec
from multidict import MultiMapping
from yarl import URL

from batonflow.connectors.base import OutcomeLost, TaskFailed
from batonflow.connectors.excerpt import excerpt
from batonflow.engine.charsets import charset_to_read
from batonflow.schemas.errors import BadInput

# A proxy passed the request on, and got no good answer. The last two are Cloudflare's words for the same.
FROM_A_PROXY = (502, 504, 520, 524)
_LONGEST_RETRY_AFTER_S = 86_400


class HttpResponse(msgspec.Struct, frozen=True, gc=False):
    """A web service's reply: reading its body, and judging one that is no success."""

    status: int
    headers: MultiMapping[str]
    content: bytes
    url: URL

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def is_partial(self, size: int) -> bool:
        """A 206 is, unless its range is the whole body. `size` is that of the body as it was kept."""
        if self.status != 206:
            return False
        length = self.headers.get("Content-Length", "")
        size = int(length) if length.isdecimal() else size
        return self.headers.get("Content-Range", "").lower() != f"bytes 0-{size - 1}/{size}"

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
        if self.status in FROM_A_PROXY and not changes_nothing:
            return OutcomeLost(f"{message}. A proxy gives that status when it has lost the service's answer")
        wait_ms = self.retry_after_ms()
        failure = TaskFailed(f"{message}. It asks for {wait_ms // 1000} s before a retry" if wait_ms else message, code)
        failure.retry_after_ms = wait_ms
        return failure

    def retry_after_ms(self) -> int:
        """A date is read by the server's own clock, which may differ from ours."""
        asked = self.headers.get("Retry-After", "").strip()
        if asked.isascii() and asked.replace(".", "", 1).isdigit():
            seconds = float(asked)
        else:
            seconds = _seconds_at(asked) - (_seconds_at(self.headers.get("Date", "")) or time.time())
        return math.ceil(min(max(seconds, 0), _LONGEST_RETRY_AFTER_S)) * 1000


def _seconds_at(date: str) -> float:
    """0 for what is no date."""
    try:
        return mktime_tz(parts) if (parts := parsedate_tz(date)) else 0
    except (ValueError, OverflowError):
        return 0
