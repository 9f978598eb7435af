"""Which folder each definition was last applied from."""

from typing import Any

import msgspec

from batonflow.storage.catalog.kinds import Kind


class Origin(msgspec.Struct, frozen=True, omit_defaults=True):
    folder: str
    env: str = ""


ORIGIN = Kind("origin", Origin, audited=False)


def origin_name(kind: Kind[Any], name: str) -> str:
    return f"{kind.name}/{name}"
