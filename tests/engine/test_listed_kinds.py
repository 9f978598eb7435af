"""A kind that is declared and left out of its list would fail only when it first crosses a wire or runs."""

import importlib
import pkgutil
from typing import get_args

import pytest

from batonflow.connectors import CONNECTORS
from batonflow.connectors.base import Connector
from batonflow.connectors.sql.pool import SESSIONS
from batonflow.schemas import errors, events, messages, nodes
from batonflow.schemas.connections import SQL_SCHEMES
from batonflow.schemas.messages.base import Message
from batonflow.schemas.messages.runs import ReadRun
from batonflow.schemas.nodes.base import NodeInputs
from batonflow.schemas.values import encode_json


def declared(base, package):
    """The subclasses of `base` in a module, or in a package's modules."""
    found = pkgutil.iter_modules(getattr(package, "__path__", []), f"{package.__name__}.")
    modules = [package, *(importlib.import_module(module.name) for module in found)]
    values = [value for module in modules for value in vars(module).values()]
    return {value for value in values if isinstance(value, type) and base in value.__mro__[1:]}


def test_every_event_is_listed():
    assert declared(events.Event, events) == set(get_args(events.AnyEvent))


def test_every_message_with_a_tag_of_its_own_is_listed():
    tagged = {kind for kind in declared(Message, messages) if kind.__struct_config__.tag != kind.__name__}
    assert tagged == set(get_args(messages.AnyMessage))


def test_a_message_is_still_decoded_once_it_has_a_subclass():
    class Special(ReadRun, tag="special"):
        pass

    assert messages.decode_message(encode_json(ReadRun("run", "tenant"))) == ReadRun("run", "tenant")


def test_every_refusal_keeps_its_class_across_a_wire():
    for kind in declared(errors.Refusal, errors):
        assert type(errors.refusal_for(kind.status, "no")) is kind


def test_every_node_type_is_listed_with_a_connector():
    assert {inputs.node_type: inputs for inputs in declared(NodeInputs, nodes)} == nodes.NODE_TYPES
    assert CONNECTORS.keys() == nodes.NODE_TYPES.keys()


@pytest.mark.parametrize("node_type", CONNECTORS)
def test_a_listed_connector_exists(node_type):
    assert issubclass(pkgutil.resolve_name(CONNECTORS[node_type]), Connector)


def test_every_sql_scheme_has_a_session():
    assert set(SESSIONS) == set(SQL_SCHEMES)
