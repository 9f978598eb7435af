"""Bodies as users' tools send them give the right run, or a refusal that names the cause and starts nothing."""

import gzip
import zlib
from decimal import Decimal

from tests.support.diagrams import chain, task
from tests.support.stacks import embedded_only

TEXT = '{\n  "variables": {"amount": 12.50, "name": "清算"}\n}\n'
PACKED = gzip.compress(TEXT.encode())
GZIP = {"Content-Encoding": "gzip"}


@embedded_only
async def test_every_form_of_a_good_body_gives_the_same_run(stack):
    await stack.publish(chain(task("a")))
    for body, headers in [
        (TEXT.encode("utf-8-sig"), {}),
        (TEXT.replace("\n", "\r\n").encode(), {}),
        (TEXT.encode(), {"Content-Type": "application/x-www-form-urlencoded"}),  # as curl -d labels it
        (PACKED, GZIP),
        (zlib.compress(TEXT.encode()), {"Content-Encoding": "deflate"}),
    ]:
        run = await stack.post("jobs/job/runs", body, headers=headers)
        assert run["variables"] == {"amount": Decimal("12.50"), "name": "清算"}


@embedded_only
async def test_a_bad_body_is_refused_with_its_cause(stack):
    await stack.publish(chain(task("a")))
    for body, headers, cause in [
        (b"amount=12.50", {}, "not a form"),
        (TEXT.encode("utf-16"), {}, "UTF-16"),
        (TEXT.encode("gbk"), {}, "GBK"),
        (TEXT.replace("12", "１２").encode(), {}, "full-width digits"),
        (b'{"variables": {},}', {}, "trailing comma"),
        (TEXT.encode(), GZIP, "whole gzip stream"),
        (PACKED + PACKED, GZIP, "whole gzip stream"),
        *((PACKED[:length], GZIP, "whole gzip stream") for length in range(len(PACKED))),
        (PACKED, {"Content-Encoding": "br"}, "'br' is not supported"),
    ]:
        assert cause in (await stack.post("jobs/job/runs", body, status=422, headers=headers))["detail"]
    assert (await stack.get("runs"))["items"] == []
