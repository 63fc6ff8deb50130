"""Notices: what the reader of a tool's value must be told, kept out of the value itself.

A later step may use the value as data, so it stays exact. Each notice is journalled under the
topic NOTICE as `{path, content}`, where `path` is that of the call.
"""

import json
from collections.abc import Callable

from planner.protocols import Json
from workbench.runs.scope import Scope
from workbench.workspace.formats.text import Decoded

NOTICE = "notice"


def add_notice(scope: Scope, content: Json) -> None:
    """`content` is text or a list of MCP content blocks. A person sees it as progress."""
    _record(scope, "result", content)
    text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
    scope.run.report("note", text=text[:500])


def report_guess(
    decoded: Decoded, source: str, scope: Scope, notify: Callable[[str], None], advice: str = ""
) -> None:
    """Names a guessed encoding, also to a caller that does not follow progress."""
    if decoded.guessed:
        _record(scope, "encoding", text := f"{source}: {decoded.notice} {advice}".rstrip())
        notify(text)


def _record(scope: Scope, kind: str, content: Json) -> None:
    scope.run.note(NOTICE, f"{scope.path}/{kind}", {"path": scope.path, "content": content})
