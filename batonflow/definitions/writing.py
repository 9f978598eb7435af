"""Writes a bundle as the folder that `read_folder` reads."""

import functools
import itertools
from decimal import Decimal
from pathlib import Path
from typing import Any

import yaml

from batonflow.definitions import reading
from batonflow.definitions.environments import unfillable
from batonflow.definitions.files import JOBS_FOLDER, SNIPPETS_FOLDER, ZONE_FILE, definition_files
from batonflow.definitions.yaml_tree import MANGLED_PATH
from batonflow.schemas.definitions import Bundle
from batonflow.schemas.errors import BadInput
from batonflow.schemas.values import as_text, decode_json, encode_json
from batonflow.services.definitions.kinds import JOBS, DefinitionKind


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    tag = "!" if MANGLED_PATH.match(text) else "tag:yaml.org,2002:str"  # ! says that its escapes are meant
    return dumper.represent_scalar(tag, text, "|" if "\n" in text else None)


def _represent_decimal(dumper: _Dumper, number: Decimal) -> yaml.ScalarNode:
    text = as_text(number)
    return dumper.represent_scalar(f"tag:yaml.org,2002:{'float' if '.' in text else 'int'}", text)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(Decimal, _represent_decimal)


def as_yaml(value: Any) -> bytes:
    text = yaml.dump(value, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=120)
    return text.encode()


def write_folder(bundle: Bundle, folder: Path) -> list[Path]:
    """Returns the files written. It replaces none, since a folder's own edits and comments would be lost."""
    return write_files(bundle_files(bundle), folder, "Export to a new or empty folder")


def write_files(by_name: dict[str, bytes], folder: Path, remedy: str) -> list[Path]:
    files = {folder / name: data for name, data in by_name.items()}
    present = itertools.chain(definition_files(folder), filter(Path.exists, files))
    if folder.is_dir() and (found := next(present, None)):
        raise BadInput(f"{folder} already holds definitions, such as {found}. {remedy}")
    folder.mkdir(parents=True, exist_ok=True)
    for file, data in files.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("xb") as stream:  # where names ignore case, two jobs could share one
            stream.write(data)
    return list(files)


def bundle_files(bundle: Bundle) -> dict[str, bytes]:
    def variable(element: str, field: str, value: None) -> str | None:
        name = bundle.withheld.get(f"{element}.{field}")
        return name and f"${{{name}}}"

    variables = {f"${{{name}}}" for name in bundle.withheld.values()}

    def bodies(kind: DefinitionKind[Any]) -> dict[str, Any]:
        found = {
            name: kind.map_secrets(body, functools.partial(variable, f"{kind.section}.{name}"))
            for name, body in getattr(bundle, kind.section).items()
        }
        plain: dict[str, Any] = decode_json(encode_json(found))
        if kind.section in reading.EVALUATED_SECTIONS:
            return plain
        return {name: unfillable(body, variables.__contains__) for name, body in plain.items()}

    files = {
        f"{section}.yaml": as_yaml(found) for section, kind in reading.SECTION_FILES.items() if (found := bodies(kind))
    }
    files |= {f"{JOBS_FOLDER}/{name}.bpmn": xml for name, xml in bundle.flows.items()}
    for name, job in bodies(JOBS).items():
        files[f"{JOBS_FOLDER}/{name}{reading.JOB_MARK if name in reading.RESERVED else ''}.yaml"] = as_yaml(job)
    for name, snippet in (bundle.snippets | bundle.snippet_versions).items():
        encoding = "utf-8-sig" if snippet.text.startswith("\ufeff") else "utf-8"  # reading drops one mark
        files[f"{SNIPPETS_FOLDER}/{name}.txt"] = snippet.text.encode(encoding)
    if bundle.timezone:
        files[ZONE_FILE] = f"{bundle.timezone}\n".encode()
    return files
