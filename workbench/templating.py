"""Renders Jinja2 templates; a workspace's own `templates/` folder comes first. Internal."""

import json
from pathlib import Path

from jinja2 import FileSystemLoader, StrictUndefined, TemplateError, TemplateSyntaxError
from jinja2.sandbox import SandboxedEnvironment

from workbench.errors import InputError
from workbench.shipped import TEMPLATES


class Templates:
    def __init__(self, overrides: Path | None = None) -> None:
        folders = [overrides, TEMPLATES] if overrides else [TEMPLATES]
        self._environment = SandboxedEnvironment(
            loader=FileSystemLoader(folders, encoding="utf-8-sig"),
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        # Jinja's own `tojson` escapes for HTML, which wastes tokens and misleads a model.
        self._environment.filters["json"] = lambda value: json.dumps(value, ensure_ascii=False)

    def render(self, template: str, /, **variables: object) -> str:
        try:
            return self._environment.get_template(template).render(variables)
        except TemplateSyntaxError as error:
            raise InputError(f"{error.filename}:{error.lineno}: {error.message}") from error
        except (TemplateError, UnicodeDecodeError) as error:
            raise InputError(f"The template {template} cannot be rendered: {error}") from error
