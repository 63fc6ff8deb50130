"""A workspace in the middle of a day's work, made with the real gates, ledger and runner."""

from contextlib import suppress

from tests.support import write_tool
from workbench import Workbench
from workbench.errors import ToolError
from workbench.ledger.setup import init_workspace
from workbench.proposals.proposal import Origin
from workbench.workspace.templates import Templates

TOTAL = '''
    import csv
    from pathlib import Path


    def tool(path: str, column: str = "amount") -> float:
        """Sum one column of a CSV file."""
        rows = csv.DictReader(Path(path).read_text().splitlines())
        return round(sum(float(row[column]) for row in rows), 2)
'''
FIXED_TOTAL = '''
    import csv
    from pathlib import Path


    def tool(path: str, column: str = "amount") -> float:
        """Sum one column of a CSV file."""
        rows = csv.DictReader(Path(path).read_text().splitlines())
        cells = (row[column].replace(",", "") for row in rows)
        return round(sum(float(cell) for cell in cells if cell), 2)
'''
TOTAL_TESTS = """
    from tool import tool


    def test_sums_the_column(tmp_path):
        (tmp_path / "a.csv").write_text("amount\\n1.5\\n2\\n")
        assert tool(str(tmp_path / "a.csv")) == 3.5
"""
SEPARATOR_TEST = """

    def test_reads_a_thousands_separator(tmp_path):
        (tmp_path / "a.csv").write_text('amount\\n"1,200.50"\\n')
        assert tool(str(tmp_path / "a.csv")) == 1200.5
"""
REPORT = '''
    from pathlib import Path


    def tool(title: str, total: float, path: str = "report.md") -> str:
        """Write a one-line report and return its path."""
        Path(path).write_text(f"# {title}\\n\\nTotal: {total:,.2f}\\n")
        return path
'''
REPORT_TESTS = """
    from pathlib import Path

    from tool import tool


    def test_writes_the_total():
        assert "Total: 1,200.50" in Path(tool("Q3", 1200.5)).read_text()
"""
SLUG = """
    def tool(title: str) -> str:
        return title.lower().replace(" ", "-")
"""
SLUG_TESTS = """
    from tool import tool


    def test_drops_punctuation():
        assert tool("Hello, world") == "hello-world"
"""


def made_in(folder):
    root = init_workspace(folder / "expenses", Templates(), own_repository=True).root
    with Workbench(root, watch=False) as workbench:
        build(workbench, folder / "drafts")
    return root


def build(wb, drafts):
    def stage(origin, *tool, **header):
        return wb.parts.intake.stage(write_tool(drafts, *tool, **header), origin=origin)

    work = wb.parts.workspace.files
    (work / "q1.csv").write_text("item,amount\nrent,950\ncoffee,12.40\n")
    (work / "q2.csv").write_text("item,amount\nrent,950\ntrain,86.10\n")
    (work / "q3.csv").write_text('item,amount\nrent,950\nlaptop,"1,200.50"\n')
    total = {
        "description": "Sum one column of a CSV file.",
        "permissions": {"files": "read"},
        "body": "# Summing\n\n- `column` defaults to **amount**.\n- The file needs a header row.",
    }
    stage(Origin(), "csv-total", TOTAL, tests=TOTAL_TESTS, **total)
    wb.promote("csv-total")
    for quarter in ("q1.csv", "q2.csv", "q3.csv"):
        with suppress(ToolError):
            wb.call("csv-total", {"path": quarter})

    failure = "csv-total failed on q3.csv: could not convert string to float: '1,200.50'"
    repair = Origin("self_improve", reason=failure)
    stage(repair, "csv-total", FIXED_TOTAL, tests=TOTAL_TESTS + SEPARATOR_TEST, **total)
    goal = "Write up what we spent in Q2"
    report = {"description": "Write a short report.", "permissions": {"files": "write"}}
    stage(Origin("create-tool", reason=goal), "write-report", REPORT, tests=REPORT_TESTS, **report)
    slug = Origin("create-tool", reason="Name the report's file after its title")
    stage(slug, "slugify", SLUG, tests=SLUG_TESTS, description="Turn a title into a file name.")
    style = {
        "name": "house-style",
        "description": "How we word things.",
        "requirements": "Be brief.",
    }
    plan = [
        {"type": "create-tool", "tool_type": "instruction", **style},
        {"type": "csv-total", "path": "q2.csv", "out": "$total"},
        {"type": "write-report", "title": "Q2", "total": "$total"},
    ]
    assert wb.execute(plan, goal=goal).status == "waiting"
