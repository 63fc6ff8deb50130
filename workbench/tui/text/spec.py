"""Shows a tool's parameters and permissions."""

import json
from collections.abc import Collection, Mapping

from textual.content import Content

from workbench.results import Json
from workbench.tui.text.lines import Line, facts
from workbench.tui.text.styles import ACCENT, ALARM, FAINT, GOOD, concat, join, plain


def parameter_lines(schema: Mapping[str, Json]) -> list[Line]:
    required = schema.get("required", ())
    parameters = [
        _parameter(name, each if isinstance(each, dict) else {}, name in required)
        for name, each in schema.get("properties", {}).items()
    ]
    return facts("Takes", parameters or [plain("no named arguments", FAINT)])


def _parameter(name: str, schema: Mapping[str, Json], required: bool) -> Content:
    kind = schema.get("type", "any")
    kind = " or ".join(map(str, kind)) if isinstance(kind, list) else kind
    default = f" = {json.dumps(schema['default'])}" if "default" in schema else ", optional"
    return concat(
        (name, ACCENT),
        f": {kind}{'' if required else default}",
        (f"  {schema.get('description', '')}", FAINT),
    )


def grants(granted: list[str], widened: Collection[str] = ()) -> Content:
    """Each permission that a tool has, with the new ones highlighted."""
    if not granted:
        return plain("nothing: no files, network, variables, tools or model", GOOD)
    chips = [plain(f" ▲ {it} ", ALARM) if it in widened else plain(it) for it in granted]
    return join(chips, "  " if widened else " · ")
