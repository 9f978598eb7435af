"""Pairs each written input with its field, and reports everything that is wrong at once."""

import contextlib
import functools
import re
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import msgspec
from msgspec import inspect

from batonflow.engine.expressions import compile_condition, compile_text, is_constant, split_text
from batonflow.engine.expressions.faults import excerpt, suggestion
from batonflow.engine.expressions.patterns import check_date_patterns
from batonflow.engine.expressions.text import FAILURES, cause_of
from batonflow.engine.inputs.bodies import compile_body
from batonflow.engine.inputs.conversion import Convert, alternatives, converter
from batonflow.engine.inputs.json_text import compile_json, is_json
from batonflow.engine.inputs.paths import compile_path, compile_paths
from batonflow.engine.inputs.shorthands import compile_shorthand
from batonflow.engine.inputs.urls import compile_url
from batonflow.engine.plan import Evaluate, Scope
from batonflow.schemas.errors import BadInput, Problem
from batonflow.schemas.nodes.base import NodeInputs
from batonflow.schemas.sentences import say

_FAILURES = (BadInput, *FAILURES)
_PASSED_ON = ("literal", "template", "sql")
_PATTERNS = {("ftp", "remote"), ("ftp", "local"), ("mail", "attachments"), ("http", "body_file"), ("http", "files")}
_PATTERNS |= {("load", "file")}
_SHORTHANDS = {("http", "headers"), ("http", "query"), ("script", "args")}
_JSON_LIST = re.compile(r'\[\s*["$\]]')
_REFERRING = ("connection", "snippet")
_WORD = re.compile(r"\w+")
Build = Callable[[Scope], NodeInputs]
# Kept beside each builder, so that the builder itself stays a plain function on the hot path.
_written: "weakref.WeakKeyDictionary[Build, tuple[type[NodeInputs], dict[str, str]]]" = weakref.WeakKeyDictionary()


class _Field(NamedTuple):
    attribute: str
    required: bool
    syntax: str
    checked_as: str
    takes_text: bool
    takes_list: bool
    takes_patterns: bool
    shorthand: str | None
    convert: Convert


class FixedInputs:
    """The builder of inputs that are the same in every run."""

    def __init__(self, inputs: NodeInputs) -> None:
        self.inputs = inputs

    def __call__(self, scope: Scope) -> NodeInputs:
        return self.inputs


def compile_inputs(inputs_type: type[NodeInputs], written: Mapping[str, str]) -> Build:
    """Raise one BadInput that lists every problem. A problem's `element` is the name of its input, if it has one."""
    fields = _fields(inputs_type)
    given = {name: text for name, text in written.items() if text.strip()}
    missing = [name for name, field in fields.items() if field.required and name not in given]
    problems = [_unknown(name, inputs_type) for name in written if name not in fields]
    problems += [Problem(say("the input '{field}' is required", field=name), element=name) for name in missing]
    constants: dict[str, Any] = {}
    computed: list[tuple[str, str, Evaluate, Convert]] = []
    for name, text in given.items():
        if (field := fields.get(name)) is None:
            continue
        try:
            evaluate, constant = _compile(field, text)
            if (inputs_type.node_type, name) == ("http", "body") and not (constant or is_json(text.strip())):
                evaluate = compile_body(text.strip(), _headers(fields["headers"], given.get("headers", "{}")))
            if constant:
                constants[field.attribute] = field.convert(evaluate({}))
            else:
                computed.append((name, field.attribute, evaluate, field.convert))
        except _FAILURES as error:
            problems.append(_naming(name, error))
    problems += map(Problem, inputs_type.check(given))
    if problems:
        raise _refusal(problems)
    build = _builder(inputs_type, constants, computed)
    _written[build] = inputs_type, given
    return build


def written_references(build: Build) -> dict[str, str]:
    """The `connection`, `source` and `snippet` that a node names outright, or by default."""
    inputs_type, given = _written[build]
    texts = {name: given.get(name, default) for name, default in _referring_defaults(inputs_type).items()}
    return {name: text.strip() for name, text in texts.items() if isinstance(text, str) and text and is_constant(text)}


@functools.cache
def _referring_defaults(inputs_type: type[NodeInputs]) -> dict[str, Any]:
    referring = (*_REFERRING, "source") if inputs_type.node_type == "load" else _REFERRING
    return {field.name: field.default for field in msgspec.structs.fields(inputs_type) if field.name in referring}


def written_input(build: Build, name: str) -> str:
    return _written[build][1].get(name, "")


def names_read(build: Build) -> tuple[set[str], set[str]]:
    """The names that a node's expressions may read, and those that its templates may."""
    inputs_type, given = _written[build]
    in_expressions: set[str] = set()
    in_templates: set[str] = set()
    for name, text in given.items():
        syntax = _fields(inputs_type)[name].syntax
        if syntax == "template":
            from batonflow.engine.templates import compile_template

            in_templates |= compile_template(text).names
        elif syntax not in _PASSED_ON and not is_constant(text.replace("\\", "/")):
            in_expressions.update(_WORD.findall(text))  # syntaxes differ in their escapes, so err towards more
    return in_expressions, in_templates


def pattern_problems(build: Build) -> Iterator[Problem]:
    """The inputs with a date pattern that is written out and is wrong. Each problem's `element` is its input."""
    inputs_type, given = _written[build]
    for name, text in given.items():
        field = _fields(inputs_type)[name]
        try:
            if field.syntax == "template":
                from batonflow.engine.templates import compile_template

                compile_template(text).check_date_patterns()
            elif field.syntax not in _PASSED_ON or field.checked_as == "condition":
                check_date_patterns(text, escapes=field.syntax != "path")
        except BadInput as error:
            yield _naming(name, error)


def expressions_naming(build: Build, names: frozenset[str]) -> list[Evaluate]:
    """The expressions of those inputs that may read one of the names."""
    inputs_type, given = _written[build]
    fields = _fields(inputs_type)
    return [
        expression
        for name, text in given.items()
        if fields[name].syntax not in _PASSED_ON and not names.isdisjoint(_WORD.findall(text))
        for expression in _expressions_in(text)
    ]


@functools.lru_cache(1024)
def _expressions_in(text: str) -> list[Evaluate]:
    for escapes in (False, True):  # syntaxes differ in their escapes, so err towards more
        with contextlib.suppress(BadInput):
            return [part for part in split_text(text, escapes=escapes) if not isinstance(part, str)]
    return []


def _builder(
    inputs_type: type[NodeInputs], constants: dict[str, Any], computed: list[tuple[str, str, Evaluate, Convert]]
) -> Build:
    if not computed:
        return FixedInputs(_construct(inputs_type, constants))

    def build(scope: Scope) -> NodeInputs:
        values = constants.copy()
        for name, attribute, evaluate, convert in computed:
            try:
                values[attribute] = convert(evaluate(scope))
            except _FAILURES as error:
                raise _refusal([_naming(name, error)]) from None
        return _construct(inputs_type, values)

    return build


def _compile(field: _Field, text: str) -> tuple[Evaluate, bool]:
    """The input's value before conversion, and whether it is the same in every run."""
    if field.syntax in _PASSED_ON:
        source = text.strip() if field.syntax == "sql" else text
        _check_source(field.checked_as, source)
        return lambda scope: source, True
    text = text.strip()
    if field.syntax == "path":
        compiled = (compile_paths if field.takes_list else compile_path)(text, patterns=field.takes_patterns)
        # A backslash parts folders there, so it escapes nothing.
        return compiled, is_constant(text.replace("\\", "/"))
    if field.shorthand and (shorthand := compile_shorthand(field.shorthand, text)):
        return shorthand, is_constant(text) and "%" not in text  # a bad escape fails its node, not the whole flow
    if (
        field.syntax == "json"
        or (field.takes_list and _JSON_LIST.match(text))
        or (not field.takes_text and is_json(text))
    ):
        return compile_json(text), is_constant(text.replace("\\\\", ""))
    return (compile_url if field.syntax == "url" else compile_text)(text), is_constant(text)


def _headers(field: _Field, text: str) -> Evaluate:
    """For a body, which they give a type. What is wrong with them is reported for their own input."""
    try:
        evaluate, _ = _compile(field, text)
    except _FAILURES:
        return lambda scope: {}

    def headers(scope: Scope) -> Any:
        with contextlib.suppress(*_FAILURES):
            return field.convert(evaluate(scope))
        return {}

    return headers


def _check_source(language: str, source: str) -> None:
    if language == "condition":
        compile_condition(source)
    elif language == "template":
        from batonflow.engine.templates import compile_template

        compile_template(source)
    elif language == "sql":
        from batonflow.engine.sql import check_sql

        check_sql(source)


@functools.cache
def _fields(inputs_type: type[NodeInputs]) -> dict[str, _Field]:
    fields = {}
    for field in msgspec.structs.fields(inputs_type):
        info = inspect.type_info(field.type)
        extra = (info.extra if isinstance(info, inspect.Metadata) else None) or {}
        syntax = extra.get("syntax", "value")
        kinds = {type(option) for option in alternatives(info)}
        fields[field.encode_name] = _Field(
            attribute=field.name,
            required=field.required,
            syntax=syntax,
            checked_as=extra.get("checked_as", syntax),
            takes_text=bool(kinds & {inspect.StrType, inspect.AnyType}),
            takes_list=inspect.ListType in kinds,
            takes_patterns=(inputs_type.node_type, field.encode_name) in _PATTERNS,
            shorthand=field.encode_name if (inputs_type.node_type, field.encode_name) in _SHORTHANDS else None,
            convert=converter(field.type, required=field.required),
        )
    return fields


def _construct(inputs_type: type[NodeInputs], values: dict[str, Any]) -> NodeInputs:
    try:
        return inputs_type(**values)
    except ValueError as error:  # the struct's own __post_init__
        raise _refusal([Problem(str(error))]) from None


def _unknown(name: str, inputs_type: type[NodeInputs]) -> Problem:
    known = _fields(inputs_type)
    hint = suggestion(name, known) or say(" (it takes {known})", known=", ".join(known) or "none")
    return Problem(
        say(
            "the {node_type} node has no input '{name}'{hint}",
            node_type=inputs_type.node_type,
            name=excerpt(name),
            hint=hint,
        ),
        element=name,
    )


def _naming(name: str, error: Exception) -> Problem:
    return Problem(say("input '{field}': {cause}", field=name, cause=say(cause_of(error))), element=name)


def _refusal(problems: list[Problem]) -> BadInput:
    return BadInput("; ".join(problem.cause for problem in problems), problems)
