"""Node types. Each module here declares one input struct; connectors holds the module of the same name."""

import functools
import importlib
import pkgutil

from batonflow.schemas.nodes.base import NodeInputs


@functools.cache
def node_types() -> dict[str, type[NodeInputs]]:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return {inputs.node_type: inputs for inputs in NodeInputs.__subclasses__()}
