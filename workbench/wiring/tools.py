"""The parts that list, gate and review tools."""

from typing import TYPE_CHECKING

from workbench.builtins.library import BuiltinLibrary
from workbench.wiring.foundations import Foundations, part

if TYPE_CHECKING:
    from workbench.builtins.mcp_client.tools import RemoteTools
    from workbench.catalog.registry import Catalog
    from workbench.catalog.search import ToolSearch
    from workbench.gates.context import GateServices
    from workbench.gates.runner import GateRunner
    from workbench.ledger.ledger import Ledger
    from workbench.proposals.intake import Intake
    from workbench.proposals.review import ProposalReview
    from workbench.proposals.staging import Staging
    from workbench.proposals.trial import Trials


class ToolParts(Foundations):
    @part
    def library(self) -> BuiltinLibrary:
        return BuiltinLibrary(self.settings, lambda name: getattr(self, name))

    @part
    def remote_tools(self) -> "RemoteTools":
        from workbench.builtins.mcp_client.tools import RemoteTools

        root, variables = self.workspace.root, self.variables()
        return RemoteTools(root, self.settings, variables, self.catalog.reserved)

    @part
    def ledger(self) -> "Ledger":
        from workbench.ledger.ledger import Ledger

        ledger = Ledger(self.workspace, self.snapshots, self.templates)
        ledger.recover()
        return ledger

    @part
    def catalog(self) -> "Catalog":
        from workbench.catalog.registry import Catalog

        return Catalog(
            self.workspace,
            self.snapshots,
            self.ledger,
            self.library.builtins(),
            strict=self.settings.review.strict,
            remotes=lambda: self.remote_tools.tools() if self.settings.mcp_servers else (),
        )

    @part
    def finder(self) -> "ToolSearch":
        from workbench.catalog.search import ToolSearch

        cache = self.workspace.state_folder("cache")
        return ToolSearch(
            self.catalog, self.settings, cache, lambda: self.embedder, self.calls.served
        )

    @part
    def _gate_services(self) -> "GateServices":
        from workbench.gates.context import GateServices

        return GateServices(
            *(self.workspace, self.settings, self.snapshots, self.catalog),
            *(self.sandbox, self.environments, self.agreements, self.calls),
        )

    @part
    def gatekeeper(self) -> "GateRunner":
        from workbench.gates.runner import GateRunner

        return GateRunner(self._gate_services)

    @part
    def staging(self) -> "Staging":
        from workbench.proposals.staging import Staging

        return Staging(
            *(self.workspace, self.snapshots, self.ledger),
            unreadable=lambda folder, error: self.gatekeeper.unreadable(folder, error),
        )

    @part
    def intake(self) -> "Intake":
        from workbench.proposals.intake import Intake
        from workbench.proposals.pins import Pins

        pins = Pins(self.snapshots, self.environments, self.agreements)
        return Intake(
            *(self.staging, self.snapshots, self.catalog, self.gatekeeper, pins),
            auto_promote=self.settings.review.instructions == "auto",
        )

    @part
    def review(self) -> "ProposalReview":
        from workbench.proposals.review import ProposalReview

        return ProposalReview(
            self.intake, self.ledger, self.agreements, lambda: self.sandbox.support().confined
        )

    @part
    def trials(self) -> "Trials":
        from workbench.proposals.trial import Trials

        return Trials(self._gate_services, self.intake, self.ledger, self.templates)
