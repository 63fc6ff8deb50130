"""What the scripted model says, and the tool that it says it about."""

from workbench.drafting.replies import fenced

GOOD = "def tool(n: int) -> int:\n    return n * 2\n"
WRONG = "def tool(n: int) -> int:\n    return n + 2\n"
TESTS = "from tool import tool\n\n\ndef test_doubles():\n    assert tool(5) == 10\n"
DOUBLE = {"name": "double", "description": "Double a number.", "requirements": "Return twice n."}

MEAN = "def tool(numbers: list[float]) -> float:\n    return sum(numbers) / len(numbers)\n"
MEAN_TESTS = "from tool import tool\n\n\ndef test_mean():\n    assert tool([1, 3]) == 2\n"
MEAN_FIXED = MEAN.replace("len(numbers)", "len(numbers) if numbers else 0.0")
EMPTY_TEST = "from tool import tool\n\n\ndef test_empty():\n    assert tool([]) == 0\n"


def reply(code=None, tests=None, skill=None, **others):
    """A reply with these files. Any other keyword names a Python module."""
    files = {"tool.py": code, "test_tool.py": tests, "Skill.md": skill}
    files |= {f"{name}.py": text for name, text in others.items()}
    return "\n\n".join(fenced(name, text) for name, text in files.items() if text)


def blame(tool, remedy):
    return {"reason": "It divides by zero.", "remedy": remedy, "tool": tool}
