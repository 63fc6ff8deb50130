"""The web tools."""

from workbench.settings.section import Capability


class WebSettings(Capability):
    """The web tools."""
