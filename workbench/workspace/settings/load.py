"""Reads a workspace's workbench.yaml."""

import re

from workbench.workspace.loading.fitting import fit, fold
from workbench.workspace.loading.text import FileError, read_text
from workbench.workspace.loading.yaml import Document, load_document
from workbench.workspace.paths import Workspace
from workbench.workspace.settings.schema import Settings

VERSION = 1
MAX_BYTES = 2**20


def load_settings(workspace: Workspace) -> Settings:
    """The defaults where there is no file. Raises InputError with the file and line."""
    path = workspace.settings_file
    if not path.exists() and not path.is_symlink():
        if (misnamed := path.with_suffix(".yml")).exists():
            raise FileError("This file is not read.", str(misnamed), fix=f"Name it {path.name}.")
        return Settings()
    document = load_document(read_text(path, MAX_BYTES), str(path))
    _refuse_newer(document)
    return fit(Settings, document)


def _refuse_newer(document: Document) -> None:
    """Comes first, as a newer file's unknown keys would otherwise hide the cause."""
    for key, value in document.data.items() if isinstance(document.data, dict) else ():
        major = re.match("[0-9]{1,9}", str(value)) if fold(key) == "version" else None
        if major and int(major[0]) > VERSION:
            problem = f"These settings are version {value}; this Workbench reads {VERSION}."
            raise document.error(problem, (key,), "Upgrade to a newer Workbench.")
