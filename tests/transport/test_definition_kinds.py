"""A kind of definition that was only half added must not go unnoticed."""

import typing

from batonflow.schemas.definitions import Bundle
from batonflow.services.definitions.kinds import KINDS

VERSIONED = {"flows", "snippets", "snippet_versions"}
ABOUT_THE_BUNDLE = {"step_lines", "unfilled", "source", "timezone", "left_behind", "withheld", "places", "partial"}


def test_each_section_of_a_bundle_has_its_kind_in_the_list():
    fields = typing.get_type_hints(Bundle)
    sections = {name: fields[name] for name in fields.keys() - VERSIONED - ABOUT_THE_BUNDLE}
    assert sections == {kind.section: dict[str, kind.stored.struct] for kind in KINDS}
