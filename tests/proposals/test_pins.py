import shutil

import pytest

from tests.gates.test_dependencies import CODE, TESTS, wheel  # noqa: F401
from tests.ledger.acts import draft, statuses
from tests.support import git
from workbench.errors import RefusedError, ToolError
from workbench.proposals.proposal import Origin

pytestmark = pytest.mark.usefixtures("wheel")
LOCK = "gear-parts==1.0\n"


def gears(wb, code=CODE, **files):
    return draft(wb, "gears", code=code, tests=TESTS, dependencies=["gear-parts"], files=files)


def test_a_package_that_a_person_typed_is_pinned_and_an_outdated_lock_is_replaced(wb):
    proposal = wb.stage(gears(wb, **{"requirements.lock": "other==2\n"}))
    assert proposal.passed
    assert (proposal.folder / "requirements.lock").read_text() == LOCK


def test_a_package_that_a_model_named_waits_and_is_pinned_once_agreed(wb, cli, workspace):
    waiting = wb.parts.intake.stage(gears(wb), origin=Origin("create-tool"))
    assert waiting.state == "waiting"
    assert not (waiting.folder / "requirements.lock").exists()
    assert cli("promote", "gears", "--waive", "Hurry").status == 3
    approved = cli("approve", "gears", "--digest", waiting.digest, "--json")
    assert (approved.status, approved.json["passed"], approved.json["edited"]) == (0, True, False)
    wb.promote("gears", digest=approved.json["digest"])
    assert git(workspace, "show", "HEAD:src/tools/gears/requirements.lock") == LOCK.strip()
    assert wb.call("gears") == 12


@pytest.mark.parametrize("code", [CODE, "def tool(:"])
def test_moving_a_proposal_into_place_agrees_to_none_of_its_packages(wb, cli, workspace, code):
    proposal = wb.parts.intake.stage(gears(wb, code), origin=Origin("import"))
    (shutil.move(proposal.folder, workspace / "src/tools/gears") / "tool.py").write_text(CODE)
    with pytest.raises(ToolError, match="workbench approve"):
        wb.call("gears")
    with pytest.raises(RefusedError, match="workbench approve gears"):
        wb.parts.review.adopt("gears")
    assert "install gear-parts" in cli("approve", "gears").out
    wb.parts.review.adopt("gears")
    assert (wb.call("gears"), statuses(wb)) == (12, {"gears": "approved"})
    assert (workspace / "src/tools/gears/requirements.lock").read_text() == LOCK
    assert wb.log()[0].origin == ("import" if code == CODE else "hand")
