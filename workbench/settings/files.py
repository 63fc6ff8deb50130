"""The file and shell tools."""

from workbench.settings.section import Capability


class FilesSettings(Capability):
    """The file and shell tools."""
