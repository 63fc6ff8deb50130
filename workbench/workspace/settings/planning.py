"""The plan tools."""

from typing import Literal

from pydantic import NonNegativeInt

from workbench.workspace.settings.section import Capability


class PlanningSettings(Capability):
    approval: Literal["auto", "manual"] = "auto"
    """With `manual`, plan_execute parks its run until `workbench resume --approve`."""
    on_failure: Literal["stop", "replan"] = "stop"
    max_replans: NonNegativeInt = 2
