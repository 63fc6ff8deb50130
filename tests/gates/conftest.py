"""Runs the real gates on a tool that a test writes."""

import itertools

import pytest

from tests.support import write_tool


class Gated:
    """A report, with its gates by name."""

    def __init__(self, report):
        self.report = report

    def __getitem__(self, name):
        return next(gate for gate in self.report.gates if gate.name == name)

    def places(self, name):
        return [(finding.file, finding.line) for finding in self[name].findings]

    def text(self, name):
        return "\n".join(map(str, self[name].findings))


@pytest.fixture
def gate(wb, tmp_path):
    """Judges a draft against the live tool of its name, if there is one."""
    drafts = itertools.count()

    def run(code=None, *, name="tally", staged=(), **options):
        folder = write_tool(tmp_path / f"draft{next(drafts)}", name, code, **options)
        live = wb.parts.catalog.get(name)
        digest = wb.parts.snapshots.take(folder)
        report = wb.parts.gate_runner.run(
            name, digest, base=live and live.digest, staged=lambda: staged, folder=folder
        )
        findings = [finding for result in report.gates for finding in result.findings]
        assert all(each.file and each.line and each.fix for each in findings), findings
        return Gated(report)

    return run


@pytest.fixture
def live(workspace):
    def save(code=None, *, name="tally", **options):
        return write_tool(workspace / "src" / "tools", name, code, **options)

    return save
