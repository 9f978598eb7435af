"""The rule for names of jobs, tenants, pools and other definitions."""

import re

from batonflow.schemas.errors import BadInput
from batonflow.schemas.limits import MAX_NAME_LENGTH
from batonflow.schemas.sentences import say

_NAME = re.compile(rf"[\w-]{{1,{MAX_NAME_LENGTH}}}")
_RUN_ID = re.compile(r"[0-9a-f]{24}")


def check_name(name: str, what: str) -> str:
    if not _NAME.fullmatch(name):
        raise BadInput(
            say(
                "{name} is not a valid {what} name. Use up to {most} letters, digits, - and _",
                name=repr(name[:100]),
                what=say(what),
                most=MAX_NAME_LENGTH,
            )
        )
    return name


def is_run_id(text: str) -> bool:
    return _RUN_ID.fullmatch(text) is not None
