"""Finds the templates and built-in tools, in a wheel or in a checkout. Internal."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
_ROOT = _PACKAGE / "_shipped" if (_PACKAGE / "_shipped").is_dir() else _PACKAGE.parent

TEMPLATES = _ROOT / "templates"
BUILTIN_TOOLS = _ROOT / "src" / "tools"
