"""The base of every part of the settings."""

from pydantic import BaseModel, ConfigDict, model_validator
from pydantic.alias_generators import to_camel


class Section(BaseModel):
    """Keys are snake_case or camelCase, and an unknown one is an error."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=to_camel,
        populate_by_name=True,
        protected_namespaces=(),
        defer_build=True,
    )


class Capability(Section):
    """A group of built-in tools. `web: false` is short for `web: {enabled: false}`."""

    enabled: bool = True

    @model_validator(mode="before")
    @classmethod
    def _from_switch(cls, value: object) -> object:
        return value if isinstance(value, dict | cls) else {"enabled": value}
