"""Parses Python source without running it, from any thread."""

import ast
import threading
import warnings

# Some Python 3.11 releases raise SystemError when two threads build syntax trees at once, and
# `catch_warnings` is not thread-safe in any.
_PARSING = threading.RLock()


def parse_module(
    source: str | bytes, file: str = "<code>", *, compiled: bool = False
) -> ast.Module:
    """With `compiled`, it also raises for what only the compiler rejects, as a stray `return`."""
    with _PARSING, warnings.catch_warnings(action="ignore"):
        if compiled:
            compile(source, file, "exec", dont_inherit=True)
        return ast.parse(source, file)


def parse_expression(source: str) -> ast.expr:
    with _PARSING, warnings.catch_warnings(action="ignore"):
        return ast.parse(source, mode="eval").body
