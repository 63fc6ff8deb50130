from dataclasses import replace

import pytest

from tests.support import write_tool
from workbench import Workbench
from workbench.catalog.lexical import terms
from workbench.catalog.search import ToolSearch
from workbench.catalog.spec import Builtin
from workbench.errors import ModelError
from workbench.workspace.settings.schema import BudgetSettings

ALWAYS = ["create-tool", "request_tools"]
TOOLS = {
    "csv-total": "Sum one column of a CSV file.",
    "forecast": "Tomorrow's weather in a city.",
    "translate": "Put text into another language.",
}


@pytest.fixture
def three(tools, workspace):
    (workspace / "workbench.yaml").write_text("builtins: false")
    for name, description in TOOLS.items():
        write_tool(tools, name, description=description)


@pytest.fixture
def offer(workspace):
    def offer(goal, settings="", **options):
        (workspace / "workbench.yaml").write_text(settings)
        with Workbench(workspace) as wb:
            return names(wb.parts.tool_search.offer(goal, **options))

    return offer


class Topics:
    """An embedding model that knows three topics."""

    id = "topics"
    WORDS = (("sum", "add"), ("weather", "rain"), ("language", "french"))

    def __init__(self, fails=False):
        self.numpy, self.fails, self.asked = pytest.importorskip("numpy"), fails, []

    def embed(self, texts):
        self.asked += texts
        if self.fails:
            raise ModelError("offline")
        hits = [[any(word in t.lower() for word in each) for each in self.WORDS] for t in texts]
        rows = self.numpy.array([[*row, not any(row)] for row in hits], "float32")
        return rows / self.numpy.linalg.norm(rows, axis=1, keepdims=True)


def tool_search(catalog, cache, embedder):
    return ToolSearch(catalog, BudgetSettings(), cache, lambda: embedder, dict)


def names(tools):
    return [tool.name for tool in tools]


def test_search_finds_live_tools_by_their_words(wb, three, tools):
    write_tool(tools, "broken-sum", description="Sum columns.", timeout="soon")
    assert names(wb.search("summing the columns")) == ["csv-total"]
    assert names(wb.search("CSV_Total", k=1)) == ["csv-total"]
    assert wb.search("zebra") == wb.search("") == []


def test_search_follows_edits(wb, three, tools):
    assert names(wb.search("weather")) == ["forecast"]
    write_tool(tools, "forecast", description="Next year's sales.")
    assert (wb.search("weather"), names(wb.search("sales"))) == ([], ["forecast"])


def test_search_learns_from_the_goals_that_a_tool_has_served(wb, three):
    assert wb.search("pack an umbrella") == []
    wb.execute([{"type": "forecast"}], goal="Do I need an umbrella?")
    assert names(wb.search("pack an umbrella")) == ["forecast"]


def test_terms_ignore_case_accents_and_endings():
    assert terms("ParseQueries Cafés") == terms("parsing the query, cafe")
    assert set(terms("天气")) < set(terms("查询天气预报"))


def test_embeddings_find_what_shares_no_word_and_are_made_once(catalog, three, tools, tmp_path):
    assert names(tool_search(catalog, tmp_path, Topics()).search("will it rain")) == ["forecast"]
    write_tool(tools, "translate", description="Say it in French.")
    later = Topics()
    assert names(tool_search(catalog, tmp_path, later).search("add up")) == ["csv-total"]
    assert later.asked == ["add up", "translate: Say it in French."]


def test_a_damaged_store_of_embeddings_is_made_again(catalog, three, tmp_path):
    cache = tmp_path / "cache"
    tool_search(catalog, cache, Topics()).search("rain")
    for file in cache.iterdir():
        file.write_bytes(b"damaged" * 1000)
    assert names(tool_search(catalog, cache, Topics()).search("rain")) == ["forecast"]


def test_when_the_embedder_fails_words_alone_rank(catalog, three, tmp_path, caplog):
    failing = Topics(fails=True)
    search = tool_search(catalog, tmp_path, failing).search
    assert (names(search("weather")), names(search("column"))) == (["forecast"], ["csv-total"])
    assert failing.asked == ["weather"]
    assert "words alone: offline" in caplog.text


def test_spare_places_go_to_workspace_tools_and_never_to_irrelevant_built_ins(offer, three):
    assert offer("How much did order A-100 cost?") == [*ALWAYS, *TOOLS]


def test_a_large_catalog_offers_the_relevant_within_the_limits(offer, three, tools):
    for number in range(30):
        write_tool(tools, f"filler-{number}", description="Water the plants.")
    offered = offer("Translate this text")
    assert (len(offered), "translate" in offered) == (2 + 12, True)
    assert offer("Translate this text", "max_tools: 3") == [*ALWAYS, "translate"]
    assert offer("Translate this text", "group_limits: {mcp: 1}") == [*ALWAYS, "translate"]
    assert len(offer("Translate this text", "max_tools: 40")) == 2 + 24


def test_group_priority_decides_who_gets_the_last_place(offer, three):
    goal = "Self improve the weather forecast"
    assert offer(goal, "max_tools: 3") == [*ALWAYS, "forecast"]
    assert offer(goal, "max_tools: 3\ngroup_priority: [planning]") == ["self_improve", *ALWAYS]


def test_a_relevant_built_in_comes_before_an_irrelevant_workspace_tool(offer, three):
    assert offer("Do self improve", "max_tools: 3") == [*ALWAYS, "self_improve"]


def test_a_keyword_or_a_file_name_makes_a_tool_relevant(offer, tools):
    write_tool(tools, "opener", description="Read a file.")
    write_tool(tools, "tides", keywords="high water, ebb")
    write_tool(tools, "aardvark")
    assert offer("When is high water?", "max_tools: 3") == [*ALWAYS, "tides"]
    assert "opener" in offer("Who wrote notes.txt?", "max_tools: 4")


def test_requested_tools_take_places_and_pinned_instructions_do_not(offer, three, tools):
    write_tool(tools, "style", pinned=True)
    offered = offer("weather", "max_tools: 3", requested=["translate", "CSV_total", "unknown"])
    assert offered == [*ALWAYS, "csv-total", "style"]


def test_a_built_in_that_pins_itself_is_on_offer_and_takes_a_place(open_catalog, three, tmp_path):
    pinned = Builtin("self_improve", "memory", adjust=lambda spec: replace(spec, pinned=True))
    small = ToolSearch(
        open_catalog([pinned]), BudgetSettings(max_tools=2), tmp_path, lambda: None, dict
    )
    assert names(small.offer("weather")) == ["forecast", "self_improve"]


def test_an_allowlist_is_never_exceeded_and_a_short_one_is_offered_whole(offer, three):
    allowed = frozenset({"self-improve", "translate"})
    assert offer("weather", allowed=allowed, requested=["forecast"]) == [
        "translate",
        "self_improve",
    ]


@pytest.mark.hub
def test_the_real_embedding_model_finds_by_meaning(wb, three, monkeypatch):
    monkeypatch.delenv("WORKBENCH_EMBEDDING_MODEL")
    assert names(wb.search("will it rain?", k=1)) == ["forecast"]
