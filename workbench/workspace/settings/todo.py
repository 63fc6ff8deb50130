"""The todo list."""

from pydantic import PositiveInt

from workbench.workspace.settings.section import Capability


class TodoSettings(Capability):
    max_todos: PositiveInt = 100
