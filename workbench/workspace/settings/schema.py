"""The whole of workbench.yaml."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from workbench.workspace.settings.budget import BudgetSettings
from workbench.workspace.settings.files import FilesSettings
from workbench.workspace.settings.knowledge import KnowledgeSettings
from workbench.workspace.settings.mcp import McpSettings
from workbench.workspace.settings.memory import MemorySettings
from workbench.workspace.settings.models import ModelSettings
from workbench.workspace.settings.planning import PlanningSettings
from workbench.workspace.settings.profiles import Profile
from workbench.workspace.settings.sandbox import SandboxSettings
from workbench.workspace.settings.section import Capability, Section
from workbench.workspace.settings.todo import TodoSettings
from workbench.workspace.settings.unattended import UnattendedSettings
from workbench.workspace.settings.web import WebSettings


class LimitSettings(Section):
    """Bounds on one run, its sub-agents included."""

    max_rounds: PositiveInt = 20
    """Model replies in the goal loop."""
    max_steps: PositiveInt = 10_000
    max_seconds: PositiveFloat = 1800
    """Time at work. Time spent parked does not count."""
    max_tokens: PositiveInt = 500_000
    max_cost: PositiveFloat | None = None
    """US dollars, by litellm's price list."""


class Review(Section):
    instructions: Literal["auto", "manual"] = "auto"
    """Whether policy promotes a clean new instruction tool from create-tool."""
    strict: bool = False
    """Whether a live folder that differs from its approval is held."""


class Retention(Section):
    calls_per_tool: NonNegativeInt = 1000
    """Recorded calls that are kept for replay."""
    days: PositiveFloat = 90


class Capabilities(Section):
    """One switch per group of built-in tools."""

    forge: Capability = Field(default_factory=Capability)
    files: FilesSettings = Field(default_factory=FilesSettings)
    web: WebSettings = Field(default_factory=WebSettings)
    thinking: Capability = Field(default_factory=Capability)
    todo: TodoSettings = Field(default_factory=TodoSettings)
    planning: PlanningSettings = Field(default_factory=PlanningSettings)
    memory: MemorySettings = Field(default_factory=MemorySettings)
    knowledge: KnowledgeSettings = Field(default_factory=KnowledgeSettings)
    delegation: Capability = Field(default_factory=Capability)
    tasks: Capability = Field(default_factory=Capability)
    reasoning: Capability = Field(default_factory=Capability)

    @model_validator(mode="before")
    @classmethod
    def _not_the_budget_group(cls, switches: object) -> object:
        # The usual advice for this key, to move it to the top level, would not turn `bash` off.
        if isinstance(switches, dict) and "sandbox" in switches:
            raise ValueError(
                "there is no 'sandbox' here. The file tools and bash are under 'files', and the "
                "limits on confined code are under 'sandbox' at the top level"
            )
        return switches


class Settings(ModelSettings, BudgetSettings, McpSettings, UnattendedSettings):
    version: Literal[1] = 1
    builtins: bool = True
    """False turns every built-in tool off."""
    database_url: str | None = None
    """A PostgreSQL URL for the journal, memory, todos and task queue."""
    limits: LimitSettings = Field(default_factory=LimitSettings)
    review: Review = Field(default_factory=Review)
    retention: Retention = Field(default_factory=Retention)
    sandbox: SandboxSettings = Field(default_factory=SandboxSettings)
    capabilities: Capabilities = Field(default_factory=Capabilities)
    profiles: dict[str, Profile] = Field(default_factory=dict)
