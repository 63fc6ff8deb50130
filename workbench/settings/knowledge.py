"""The knowledge base."""

from workbench.settings.section import Capability


class KnowledgeSettings(Capability):
    """The knowledge base."""
