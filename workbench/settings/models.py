"""Which models answer, and how."""

from workbench.settings.section import Section


class ModelSettings(Section):
    """Which models answer, and how."""
