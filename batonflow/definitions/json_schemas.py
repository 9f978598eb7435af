"""JSON Schemas of the YAML files, for editors. They come from the structs that the files are read as."""

from typing import Any

import msgspec

from batonflow.definitions.calendars import CalendarFiles
from batonflow.definitions.reading import DEFAULTS, SECTION_FILES
from batonflow.definitions.steps.values import inputs_of
from batonflow.schemas import steps
from batonflow.schemas.job_tests import JobTest
from batonflow.schemas.jobs import Job
from batonflow.schemas.nodes import NODE_TYPES

Schema = dict[str, Any]
FILE_KINDS = ("job", "test", DEFAULTS, *SECTION_FILES)

_TEXT = ["string", "number", "boolean"]  # what an editor may take plain text for
_COMPUTED = {"type": "string", "pattern": r"[$#]\{"}
_NOTES = ("title", "description", "default", "examples")


def json_schema(kind: str) -> Schema:
    """`kind` is one of FILE_KINDS."""
    if kind in SECTION_FILES:
        root, definitions = _section(kind)
    else:
        root, definitions = _tests() if kind == "test" else _job(with_steps=kind == "job")
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **_as_yaml(root),
        "$defs": {name: _as_yaml(each) for name, each in definitions.items()},
    }


def _section(section: str) -> tuple[Schema, Schema]:
    structs = [SECTION_FILES[section].stored.struct, *([CalendarFiles] if section == "calendars" else [])]
    references, definitions = msgspec.json.schema_components(structs)
    return {"type": "object", "additionalProperties": {"anyOf": list(references)}}, definitions


def _tests() -> tuple[Schema, Schema]:
    (reference,), definitions = msgspec.json.schema_components([JobTest])
    return {"type": "object", "additionalProperties": reference}, _with_lone_items(definitions)


def _with_lone_items(schema: Any) -> Any:
    """One stub, say, may stand for a list of one."""
    if not isinstance(schema, dict):
        return schema
    schema = {key: _with_lone_items(value) for key, value in schema.items()}
    return _either(schema, schema["items"]) if schema.get("type") == "array" and "items" in schema else schema


def _job(*, with_steps: bool) -> tuple[Schema, Schema]:
    kinds = list(dict.fromkeys(steps.STEP_KINDS.values()))
    _, definitions = msgspec.json.schema_components([Job, *kinds, *NODE_TYPES.values()])
    job, task = definitions.pop("Job"), definitions.pop("Task")["properties"]
    forms, defaults = [], {}
    for node_type, struct in NODE_TYPES.items():
        declared = definitions.pop(struct.__name__)
        inputs = {name: _input(node_type, name, each) for name, each in declared["properties"].items()}
        shared = {name: each for name, each in task.items() if name not in steps.PER_STEP}
        defaults[node_type] = {**declared, "properties": shared | inputs, "required": []}
        keys: dict[str, Schema] = {"type": {"const": node_type, "description": declared["description"]}}
        if node_type == "sql":
            keys["sql"] = inputs["sql"]
        if node_type == "script":
            keys |= dict.fromkeys(steps.LANGUAGES, inputs["source"])
        # No input is required, since step_defaults may give it.
        form = {**declared, "title": node_type, "properties": task | inputs | keys, "required": []}
        forms.append(form | {"oneOf" if node_type == "script" else "anyOf": [{"required": [key]} for key in keys]})
    others = [definitions.pop(kind.__name__) for kind in kinds if kind is not steps.Task]
    job["properties"]["step_defaults"] = {
        "description": "Inputs and settings for all the steps of a node type",
        "type": "object",
        "properties": defaults,
        "additionalProperties": False,
    }
    if with_steps:
        job["properties"]["steps"] = {"description": "The job's flow, in place of a diagram", **steps.STEP_LIST}
        definitions["Step"] = {"anyOf": [*forms, *others]}
    return job, definitions


def _input(node_type: str, name: str, schema: Schema) -> Schema:
    """Any input may be given as the text that a diagram would have."""
    takes = inputs_of(node_type)[name]
    if not (takes.takes_list or takes.takes_map):
        return schema
    kinds = [*_TEXT, *["array"] * takes.takes_list, *["object"] * takes.takes_map]
    return {"description": schema["description"], "type": kinds}


def _as_yaml(schema: Any) -> Any:
    """Widens a schema to what the reader takes: bare text, a lone value for a list, ${...} and null."""
    if not isinstance(schema, dict):
        return schema
    schema = {key: value for key, value in schema.items() if key != "discriminator" and not key.startswith("x-")}
    for key in ("anyOf", "oneOf"):
        if key in schema:
            schema[key] = list(map(_as_yaml, schema[key]))
    if "items" in schema:
        schema["items"] = _as_yaml(schema["items"])
    if isinstance(schema.get("additionalProperties"), dict):
        schema["additionalProperties"] = _either(_as_yaml(schema["additionalProperties"]), {"type": "null"})
    if "properties" in schema:
        schema["properties"] = {
            name: each if name == "type" else _either(_as_yaml(each), {"type": "null"})
            for name, each in schema["properties"].items()
        }
    match schema.get("type"):
        case "string":
            return {**schema, "type": _TEXT}
        case "boolean":
            return _either(schema, _COMPUTED, {"enum": ["yes", "no", "on", "off"]})
        case "array" if "$ref" not in schema.get("items", {}) and "anyOf" not in schema.get("items", {}):
            return _either(schema, {"type": _TEXT})
    if "enum" in schema:
        words = [{"type": "boolean"}] if "true" in schema["enum"] else []
        return _either(schema, _COMPUTED, *words)
    return _either(schema, _COMPUTED) if schema.get("type") in ("integer", "number") else schema


def _either(schema: Schema, *others: Schema) -> Schema:
    notes = {key: schema[key] for key in _NOTES if key in schema}
    own = {key: value for key, value in schema.items() if key not in notes}
    return {**notes, "anyOf": [*(own["anyOf"] if own.keys() == {"anyOf"} else [own]), *others]}
