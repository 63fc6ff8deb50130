"""The base of every part of the settings."""

from pydantic import ConfigDict, model_validator

from workbench.workspace.loading.validation import YamlModel


class Section(YamlModel):
    """An unknown key is an error."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", protected_namespaces=(), defer_build=True
    )


class Capability(Section):
    """A group of built-in tools. `web: false` is short for `web: {enabled: false}`."""

    enabled: bool = True

    @model_validator(mode="before")
    @classmethod
    def _from_switch(cls, value: object) -> object:
        return value if isinstance(value, dict | cls) else {"enabled": value}
