"""Imports are declared, and a package that a model named waits for a person."""

import zipfile

import pytest

from tests.drafting.replies import reply
from tests.support import write_tool
from workbench.gates.analysis.sources import third_party_imports

CODE = "import sprocket\n\n\ndef tool() -> int:\n    return sprocket.TEETH\n"
TESTS = "from tool import tool\ndef test_it():\n    assert tool() == 12\n"


@pytest.fixture
def wheel(tmp_path, monkeypatch):
    """A package whose name is not its module's, in a folder that uv takes for its only index."""
    info = "gear_parts-1.0.dist-info"
    files = {
        "sprocket.py": "TEETH = 12\n",
        f"{info}/METADATA": "Metadata-Version: 2.1\nName: gear-parts\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in (*files, f"{info}/RECORD"))
    page = tmp_path / "index" / "gear-parts"
    page.mkdir(parents=True)
    with zipfile.ZipFile(page / (name := "gear_parts-1.0-py3-none-any.whl"), "w") as archive:
        for file, text in files.items():
            archive.writestr(file, text)
    (page / "index.html").write_text(f'<a href="{name}">{name}</a>')
    for variable in ("UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("UV_DEFAULT_INDEX", page.parent.as_uri())
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))


def test_only_packages_that_the_code_cannot_do_without_are_listed(tmp_path):
    code = """
        import json, yaml, helper
        from PIL import Image
        try:
            import ujson
        except ImportError:
            ujson = None
    """
    folder = write_tool(tmp_path, "t", code, tests="import pytest, tool", files={"helper.py": ""})
    assert third_party_imports(folder) == ["pillow", "pyyaml"]


def test_an_undeclared_import_fails(gate):
    gated = gate(CODE, tests=TESTS)
    assert gated["dependencies"].status == "failed"
    assert gated.places("dependencies") == [("tool.py", 1)]


def test_a_held_package_keeps_the_tests_waiting_until_a_person_agrees(gate, wb, workspace, wheel):
    wb.parts.agreements.hold(["gear-parts"])
    held = gate(CODE, tests=TESTS, dependencies=["gear-parts"])
    assert [held[name].status for name in ("dependencies", "pytest", "proof")] == ["waiting"] * 3
    assert not held.report.passed
    assert not list(workspace.rglob("sprocket.py"))

    wb.parts.agreements.agree(["gear-parts"])
    agreed = gate(CODE, tests=TESTS, dependencies=["gear-parts"])
    assert agreed.report.passed
    assert not agreed.report.warned


def test_a_draft_that_fails_its_tests_once_approved_is_repaired(wb, model, wheel):
    skill = "---\nname: gears\ndescription: Teeth.\ndependencies: [gear-parts]\n---\n"
    model.script(reply(CODE.replace("TEETH", "COGS"), TESTS, skill), reply(CODE))
    wb.call("create-tool", {"name": "gears", "description": "Teeth.", "requirements": "Count."})

    repaired = wb.approve("gears")

    assert "COGS" in model.prompt(1)
    assert (repaired.state, repaired.origin.kind) == ("passed", "create-tool")


def test_a_package_that_cannot_be_installed_fails(gate, wheel):
    gated = gate(CODE, tests=TESTS, dependencies=["gear-parts>2"])
    assert (gated["dependencies"].status, gated["pytest"].status) == ("failed", "skipped")


def test_a_package_that_is_never_imported_is_pointed_out(gate, wheel):
    gated = gate("def tool() -> int:\n    return 12\n", tests=TESTS, dependencies=["gear-parts"])
    assert gated["dependencies"].status == "warning"
