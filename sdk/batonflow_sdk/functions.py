"""Calling a user's function with a run's variables."""

import asyncio
import inspect
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from batonflow_sdk.web import decode, encode

Function = TypeVar("Function", bound=Callable[..., Any])
MARK = "__batonflow_task__"


class TaskFailed(Exception):
    """Fails the node with this message alone. Any other exception fails it too, and is logged with its traceback."""


@dataclass(frozen=True)
class Context:
    """Annotate a parameter with this type to get it."""

    run_id: str
    node: str
    key: str  # stays the same when Batonflow repeats a call whose reply it lost
    variables: dict[str, Any]


def task(method: Function) -> Function:
    """Mark a method, so that Tasks.add() exposes it."""
    setattr(method, MARK, True)
    return method


class Exposed:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        hints = typing.get_type_hints(function, include_extras=True)
        self._types = {name: hints.get(name, Any) for name in inspect.signature(function).parameters}
        if sum(kind is not Context for kind in self._types.values()) > 1:
            raise TypeError(f"{function.__name__} may take one parameter for the variables, and a Context")

    async def __call__(self, context: Context) -> dict[str, Any]:
        """Return the variables to set: the result's fields, or `result` for a plain value."""
        try:
            arguments = {
                name: context if kind is Context else msgspec.convert(context.variables, kind, strict=False)
                for name, kind in self._types.items()
            }
        except msgspec.ValidationError as error:
            raise TaskFailed(f"the run's variables do not fit {self._function.__name__}: {error}") from None
        if inspect.iscoroutinefunction(self._function):
            result = await self._function(**arguments)
        else:
            result = await asyncio.to_thread(self._function, **arguments)
        if inspect.isawaitable(result):  # an async function behind a plain decorator
            result = await result
        value = decode(encode(result))
        return value if isinstance(value, dict) else {} if value is None else {"result": value}
