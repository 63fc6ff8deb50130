"""Renders Jinja2 templates; a workspace's own `templates/` folder comes first."""

import json
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.errors import InputError
from workbench.workspace.paths import TEMPLATES

if TYPE_CHECKING:
    from jinja2 import Environment


class Templates:
    def __init__(self, overrides: Path | None = None) -> None:
        self._folders = [overrides, TEMPLATES] if overrides else [TEMPLATES]

    @cached_property
    def _environment(self) -> "Environment":
        # Most commands hold templates and render none, so the import waits until now.
        from jinja2 import FileSystemLoader, StrictUndefined
        from jinja2.sandbox import SandboxedEnvironment

        environment = SandboxedEnvironment(
            loader=FileSystemLoader(self._folders, encoding="utf-8-sig"),
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        # Jinja's own `tojson` escapes for HTML, which wastes tokens and misleads a model.
        environment.filters["json"] = lambda value: json.dumps(value, ensure_ascii=False)
        return environment

    def render(self, template: str, /, **variables: object) -> str:
        from jinja2 import TemplateError, TemplateSyntaxError

        try:
            return self._environment.get_template(template).render(variables)
        except TemplateSyntaxError as error:
            raise InputError(f"{error.filename}:{error.lineno}: {error.message}") from error
        except (TemplateError, UnicodeDecodeError) as error:
            raise InputError(f"The template {template} cannot be rendered: {error}") from error
