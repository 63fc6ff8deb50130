"""The memory tools."""

from workbench.settings.section import Capability


class MemorySettings(Capability):
    """The memory tools."""
