"""What the server tells users: English text that keeps its code and values, so that it can be said in Chinese too.

As in gettext, a sentence's code is its English template. `zh.json` has each code's Chinese. `en.json` rewords the few
that suit the API or the command line but not a form. The console reads both files too.
"""

import functools
import json
import re
from collections.abc import Iterable, Mapping
from importlib import resources
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import force_setattr

Language = Literal["en", "zh"]
AT_FIELD = "{field}: {cause}"
PLACEHOLDER = re.compile(r"\{(\w+)\}")


class Wording(msgspec.Struct, frozen=True, omit_defaults=True):
    """A sentence apart from its language. The code is its English template, and each value fills a `{name}`."""

    code: str
    values: "dict[str, str | Wording]" = {}

    def __hash__(self) -> int:
        return hash(self.code)

    def text(self, catalogue: Mapping[str, str] = {}) -> str:
        def fill(found: re.Match[str]) -> str:
            value = self.values.get(found[1], found[0])
            return value.text(catalogue) if isinstance(value, Wording) else value

        return PLACEHOLDER.sub(fill, catalogue.get(self.code, self.code))


class Sentence(str):
    """Any `str` operation on it gives plain English, which is what is shown wherever the wording is lost."""

    wording: Wording

    def __str__(self) -> str:
        return self  # so that `str(error)` keeps the wording


def say(code: str, /, **values: object) -> str:
    """`say("there is no run {id}", id=id)`. A value may be another sentence, or an error that holds one."""
    if isinstance(code, Sentence):
        return code
    return sentence_of(Wording(str.__str__(code), {name: _value(value) for name, value in values.items()}))


def _value(value: object) -> str | Wording:
    text = str(value)
    return text.wording if isinstance(text, Sentence) else text.encode(errors="replace").decode()


def sentence_of(wording: Wording | str) -> str:
    if isinstance(wording, str):
        return wording
    sentence = Sentence(wording.text())
    sentence.wording = wording
    return sentence


def joined(separator: str, parts: Iterable[str]) -> str:
    """`separator.join(parts)`, with each part's wording kept."""
    values = {f"part{number}": part for number, part in enumerate(parts)}
    return say(separator.join(f"{{{name}}}" for name in values), **values)


def at_field(field: str, cause: object) -> str:
    """A form shows the cause under that field."""
    return say(AT_FIELD, field=field, cause=cause)


def shortened(text: str, length: int) -> str:
    """`text[:length]`, with the wording kept if nothing is cut."""
    return text if len(text) <= length else text[:length]


def wording_of(text: str) -> Wording:
    return text.wording if isinstance(text, Sentence) else Wording(text)


@functools.cache
def catalogue(language: Language) -> dict[str, str]:
    return dict(json.loads(resources.files(__name__).joinpath(f"{language}.json").read_bytes()))


def translated(text: str, language: Language) -> str:
    return wording_of(text).text(catalogue(language)) if language != "en" else plain(text)


def plain(text: Any) -> str:
    """A sentence as a `str` and no more. Encoders take it as their `enc_hook`, since msgspec refuses a subclass."""
    if not isinstance(text, str):
        raise TypeError(f"Encoding objects of type {type(text).__name__} is unsupported")
    return str.__str__(text)


Wordings = Annotated[
    dict[str, Wording] | msgspec.UnsetType,
    msgspec.Meta(description="The code and values of each field here that holds a sentence, by the field's name"),
]


def keep_wording(struct: Any) -> None:
    """For the `__post_init__` of a struct with `wording: Wordings = UNSET`, whose sentences then survive being encoded.

    A wording that no longer gives its field's text is dropped, so one that was masked or replaced cannot come back.
    The sentences in a list or a map are given as `field.key`, for a reply, and are not read back.
    """
    known, kept = struct.wording or {}, {}
    for name in struct.__struct_fields__:
        text = getattr(struct, name)
        if isinstance(text, Sentence):
            kept[name] = text.wording
        elif name in known and (sentence := sentence_of(known[name])) == text:
            kept[name] = known[name]
            force_setattr(struct, name, sentence)
        elif isinstance(text, list | dict):
            items = enumerate(text) if isinstance(text, list) else text.items()
            kept |= {f"{name}.{key}": item.wording for key, item in items if isinstance(item, Sentence)}
    if known or kept:
        force_setattr(struct, "wording", kept)
