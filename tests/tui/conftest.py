"""Async tests run on asyncio, through the pytest plugin that anyio ships."""

import pytest

from tests.support import write_tool
from workbench.proposals.proposal import Origin

DOUBLE = "def tool(n: int) -> int:\n    return n * 2\n"
DOUBLE_TESTS = "from tool import tool\n\n\ndef test_doubles():\n    assert tool(2) == 4\n"


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def own_terminal(monkeypatch):
    for name in ("NO_COLOR", "TEXTUAL_THEME", "VISUAL", "EDITOR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def stage(wb, tmp_path_factory):
    """Stages a tool through the real gates: by default, one that doubles a number."""

    def stage(name="double", code=DOUBLE, *, origin=None, **more):
        if code:
            more.setdefault("tests", DOUBLE_TESTS)
        folder = write_tool(tmp_path_factory.mktemp("draft"), name, code, **more)
        return wb.parts.intake.stage(folder, origin=origin or Origin(), replace=True)

    return stage
