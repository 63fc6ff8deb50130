"""Limits on confined code."""

from workbench.settings.section import Section


class SandboxSettings(Section):
    """Limits on confined code."""
