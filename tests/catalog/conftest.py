import pytest

from workbench.catalog.registry import Catalog
from workbench.catalog.snapshots import Snapshots
from workbench.ledger.ledger import Ledger
from workbench.workspace.paths import Workspace
from workbench.workspace.templates import Templates


@pytest.fixture
def tools(workspace):
    return workspace / "src" / "tools"


@pytest.fixture
def open_catalog(workspace):
    """Each call gives a catalog that shares only the disk with the others."""
    opened = []

    def open_catalog(builtins=(), **options):
        place = Workspace.at(workspace)
        snapshots = Snapshots(place.state / "snapshots")
        ledger = Ledger(place, snapshots, Templates())
        opened.append(Catalog(place, snapshots, ledger, builtins, **options))
        return opened[-1]

    yield open_catalog
    for catalog in opened:
        catalog.close()


@pytest.fixture
def catalog(open_catalog):
    return open_catalog()
