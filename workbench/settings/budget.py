"""How many tools a prompt holds, and which."""

from workbench.settings.section import Section


class BudgetSettings(Section):
    """How many tools a prompt holds, and which."""
