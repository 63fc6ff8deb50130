"""Holds a tool's tests to the rule of a real call: the result has to be JSON."""

import functools
import inspect
import json
import sys
from collections.abc import Callable
from typing import Any
from unittest.mock import NonCallableMock

import pytest

from . import failures


def watch(test_module: dict[str, Any]) -> None:
    """Only the tests' own name for the tool is wrapped, so its calls to itself stay as they are."""
    tool = getattr(sys.modules.get("tool"), "tool", None)
    if inspect.isfunction(tool):
        for name in [name for name, value in test_module.items() if value is tool]:
            test_module[name] = _checking(tool)


def _checking(tool: Callable[..., Any]) -> Callable[..., Any]:
    def plain(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return _checked(tool(*args, **kwargs))

    async def awaiting(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return _checked(await tool(*args, **kwargs))

    return functools.wraps(tool)(awaiting if inspect.iscoroutinefunction(tool) else plain)


def _checked(value: Any) -> Any:
    __tracebackhide__ = True
    try:
        json.dumps(value, allow_nan=False, default=_stand_in)
    except (TypeError, ValueError, RecursionError) as error:
        problem = f"the tool {failures.not_json(error)}"
    else:
        return value
    pytest.fail(problem)


def _stand_in(value: object) -> None:
    """A mock stands for what `ctx` or a service would have given."""
    if not isinstance(value, NonCallableMock):
        json.JSONEncoder().default(value)
