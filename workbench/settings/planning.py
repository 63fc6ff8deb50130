"""The plan tools."""

from workbench.settings.section import Capability


class PlanningSettings(Capability):
    """The plan tools."""
