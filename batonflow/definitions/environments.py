"""One folder for several servers: `environments/NAME/` is laid over the rest, and `${NAME}` is filled in."""

import dataclasses
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from batonflow.definitions.files import ENVIRONMENTS_FOLDER, ZONE_FILE, definition_files, identity_of, is_wanted
from batonflow.definitions.yaml_fields import FieldReader
from batonflow.definitions.yaml_tree import Node
from batonflow.schemas.errors import BadInput

# Capitals only, since a stored template's ${name} is a run's variable.
_VARIABLE = re.compile(r"\$(\$?)\{([A-Z_][A-Z0-9_]*)(?::-([^{}]*))?\}")
_OTHER_NAME = re.compile(r"\$\{(\w+)\}")
_BEFORE_PASSWORD = re.compile(r"://[^/@]*:\Z|[?&]\w*(?:password|pwd)=\Z", re.IGNORECASE)
_LEFT_AS_WRITTEN = ("description", "steps", "step_defaults", "conditions")


class Overlay:
    """The files of one environment, each by the file that it lies over."""

    def __init__(self, env: str | None, path: Path, holders: Iterable[Path]) -> None:
        """`holders` are the folders within `path` that have environments. With none, it is the nearest around it."""
        self._files: dict[Path, tuple[Path, Path]] = {}
        if env is None:
            return
        around = (each for each in path.resolve().parents if (each / ENVIRONMENTS_FOLDER).is_dir())
        holders = list(holders) or list(filter(None, [next(around, None)]))
        known = [(holder, each) for holder in holders for each in _environments_in(holder)]
        if env not in (names := sorted({folder.name for _, folder in known})):
            there = f"There is {', '.join(names)}" if names else f"Put its files in {ENVIRONMENTS_FOLDER}/{env}/"
            raise BadInput(f"{path} has no environment named {env}. {there}")
        for holder, folder in known:
            for file in (*definition_files(folder), *folder.glob(ZONE_FILE)) if folder.name == env else ():
                under = holder / file.relative_to(folder)
                first, _ = self._files.setdefault(identity_of(under), (file, under))
                if first != file:
                    raise BadInput(f"{first} and {file} lie over the same file. Keep one")

    def over(self, file: Path) -> Path | None:
        return self._files.get(identity_of(file), (None,))[0] if self._files else None

    def added(self, folder: Path, files: Iterable[Path]) -> list[Path]:
        """Where its files would be that lie within the folder and over none of these."""
        taken, within = set(map(identity_of, files)) if self._files else set(), folder.resolve()
        return [
            under
            for key, (_, under) in self._files.items()
            if key not in taken and key.is_relative_to(within) and under.name != ZONE_FILE
        ]


def refuse_overlay(path: Path, files: Iterable[Path]) -> None:
    """Read by itself, each of an environment's files would replace the whole of a definition."""
    whole = path.resolve()
    if folder := next((each for each in (whole, *whole.parents) if each.parent.name == ENVIRONMENTS_FOLDER), None):
        holder = folder.parent.parent
        for file in filter(lambda each: each.is_relative_to(folder), map(identity_of, files)):
            under = holder / file.relative_to(folder)
            if under in map(identity_of, under.parent.glob("*")):
                raise BadInput(f"{path} is part of an environment. Name {holder}, with --env {folder.name}")


def _environments_in(holder: Path) -> list[Path]:
    return [each for each in (holder / ENVIRONMENTS_FOLDER).iterdir() if each.is_dir() and is_wanted(each.name)]


def laid_over(base: Node, own: Node) -> Node:
    """Maps merge, and null drops an entry. Any other value, or a map of another `type`, replaces what is under it."""
    if not (isinstance(base.value, dict) and isinstance(own.value, dict)):
        return own
    types = [each["type"].value for each in (base.value, own.value) if "type" in each]
    if len(types) == 2 and isinstance(types[0], str) and types[0].lower() != str(types[1]).lower():
        return own
    entries = dict(base.value)
    for name, child in own.value.items():
        under = entries.get(name)
        entries[name] = laid_over(under, child) if under else child
        if under and child.is_null:
            del entries[name]
    return dataclasses.replace(own, value=entries, key_lines=base.key_lines | own.key_lines)


class Filling:
    """Fills in `${NAME}`. One that is the whole of a secret is left, since a server may have that secret already."""

    def __init__(self, environment: Mapping[str, str], fields: FieldReader, unfilled: list[str]) -> None:
        self._environment = environment
        self._fields = fields
        self._unfilled = unfilled

    def filled(self, node: Node, element: str, secrets: Collection[str] = ()) -> Node:
        """A definition. The tree that it is given stays as it is, since aliases share their nodes."""
        if not isinstance(node.value, dict):
            return node
        secrets = ("value",) if _is_secret_parameter(node) else secrets
        entries = {
            name: child if name in _LEFT_AS_WRITTEN else self._value(child, f"{element}.{name}", name in secrets)
            for name, child in node.value.items()
        }
        return dataclasses.replace(node, value=entries)

    def _value(self, node: Node, element: str, is_secret: bool = False) -> Node:
        if isinstance(node.value, list):
            return dataclasses.replace(node, value=[self._value(item, element) for item in node.value])
        if isinstance(node.value, dict):
            return self.filled(node, element)
        text = node.value
        if "${" not in text or (is_secret and _OTHER_NAME.fullmatch(text.strip())):
            return node

        def fill(found: re.Match[str]) -> str:
            escape, name, default = found.groups()
            if escape:
                return found[0][1:]
            if _is_password(found):
                return found[0]
            if (value := self._environment.get(name) or default) is None:
                remedy = f"Set it, give a default as ${{{name}:-value}}, or write $${{{name}}} for the text itself"
                self._fields.report_at(node, element, f"the environment variable {name} is not set. {remedy}")
            return value or ""

        for found in _OTHER_NAME.finditer(text):
            meant = found.start() == 0 or found[1].upper() in self._environment
            if meant and not (is_secret or _VARIABLE.fullmatch(found[0]) or _is_password(found)):
                self._unfilled.append(element)
                break
        result = dataclasses.replace(node, value=_VARIABLE.sub(fill, text))
        result.quoted |= result.is_null
        return result


def _is_password(found: re.Match[str]) -> bool:
    before = _BEFORE_PASSWORD.search(found.string[: found.start()][-300:])
    return before is not None and (found.string.startswith("@", found.end()) or before[0].endswith("="))


def _is_secret_parameter(node: Node) -> bool:
    fields = node.value if isinstance(node.value, dict) else {}
    return "value" in fields and "type" in fields and str(fields["type"].value).lower() == "secret"


def unfillable(value: Any, is_variable: Callable[[str], bool]) -> Any:
    """A definition's JSON, with each ${NAME} that is only text escaped."""
    if isinstance(value, dict):
        return {key: each if key in _LEFT_AS_WRITTEN else unfillable(each, is_variable) for key, each in value.items()}
    if isinstance(value, list):
        return [unfillable(each, is_variable) for each in value]
    return _VARIABLE.sub(r"$\g<0>", value) if isinstance(value, str) and not is_variable(value) else value
