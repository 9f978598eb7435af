"""Reading the JSON that users send, over HTTP and NATS alike."""

import codecs
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import msgspec

from batonflow.schemas.errors import BadInput
from batonflow.schemas.limits import MAX_VALUE_DEPTH
from batonflow.schemas.sentences import say
from batonflow.schemas.sentences.validation import say_invalid

_PLAIN_JSON = (
    "Send plain JSON in UTF-8: not a form, UTF-16 or GBK, with no comments, single quotes or full-width digits"
)


def json_reader(body_type: Any) -> Callable[[bytes], Any]:
    """An empty body counts as `{}`."""
    decode = msgspec.json.Decoder(body_type, float_hook=Decimal).decode

    def read(data: bytes) -> Any:
        try:
            return decode(data.removeprefix(codecs.BOM_UTF8).strip() or b"{}")
        except RecursionError:
            raise BadInput(say("the body is nested more than {most} levels deep", most=MAX_VALUE_DEPTH)) from None
        except (msgspec.ValidationError, ArithmeticError) as error:
            raise BadInput(say("the body is not valid: {error}", error=say_invalid(error))) from None
        except ValueError as error:
            raise BadInput(
                say("the body is not valid: {error}. {plain_json}", error=error, plain_json=_PLAIN_JSON)
            ) from None

    return read
