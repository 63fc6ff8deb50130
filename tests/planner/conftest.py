import pytest

from tests.support import write_tool


@pytest.fixture
def tools(workspace):
    """Live tools: `echo` gives its argument back, `add` adds, and `root` fails below zero."""
    folder = workspace / "src" / "tools"
    write_tool(folder, "echo", "def tool(value):\n    return value\n")
    write_tool(folder, "add", "def tool(a: int, b: int = 1) -> int:\n    return a + b\n")
    root = """
        def tool(n: int) -> int:
            if n < 0:
                raise ValueError(f"no root of {n}")
            return int(n**0.5)
    """
    write_tool(folder, "root", root)
    return folder
