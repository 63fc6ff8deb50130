"""How many tools a prompt holds, and which."""

from typing import Literal, get_args

from pydantic import Field, NonNegativeInt, field_validator

from workbench.workspace.settings.section import Section

Group = Literal["always", "mcp", "memory", "planning", "sandbox", "web", "agents"]
GROUPS: tuple[Group, ...] = get_args(Group)


class BudgetSettings(Section):
    """How many tools a prompt holds, and which."""

    max_tools: int = Field(default=20, ge=2)
    """At least two, since create-tool and request_tools are always on offer."""
    group_priority: tuple[Group, ...] = GROUPS
    """Earlier groups take places first. Groups left out follow in their usual order."""
    group_limits: dict[Group, NonNegativeInt] = Field(default_factory=dict)
    """The most places that a group may take. Workspace tools are in the group `mcp`."""

    def places_of(self, group: Group) -> int:
        """Unless set, `mcp` has 12 places and `sandbox` 3, or as large a share of more than 20."""
        usual = {"mcp": 12, "sandbox": 3}.get(group, 20)
        return self.group_limits.get(group, max(usual, usual * self.max_tools // 20))

    @field_validator("group_limits", mode="before")
    @classmethod
    def _any_case(cls, limits: object) -> object:
        if isinstance(limits, dict):
            return {str(group).lower(): limit for group, limit in limits.items()}
        return limits
