"""The todo tools."""

from workbench.settings.section import Capability


class TodoSettings(Capability):
    """The todo tools."""
