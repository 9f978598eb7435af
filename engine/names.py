"""The rule for names of jobs, tenants, pools and other definitions."""

import re

from batonflow.schemas.errors import BadInput
from batonflow.schemas.limits import MAX_NAME_LENGTH

_NAME = re.compile(rf"[\w-]{{1,{MAX_NAME_LENGTH}}}")
_RUN_ID = re.compile(r"[0-9a-f]{24}")


def check_name(name: str, what: str) -> str:
    if not _NAME.fullmatch(name):
        raise BadInput(
            f"{name[:100]!r} is not a valid {what} name. Use up to {MAX_NAME_LENGTH} letters, digits, - and _"
        )
    return name


def is_run_id(text: str) -> bool:
    return _RUN_ID.fullmatch(text) is not None
