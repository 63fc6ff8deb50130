"""The two tools, through the catalog, with the log alone."""

import json

import pytest

from workbench import ToolError, Workbench


def save(wb, content, **more):
    return wb.call("save_to_knowledge_base", {"content": content, **more})


def listed(wb):
    return next(tool for tool in wb.tools() if tool.name == "query_knowledge_base")


def test_a_note_is_found_after_a_restart_with_its_source_and_tags(wb, ask):
    assert "Saved" in save(wb, "The boiler is serviced in May.", source="caretaker", tags=["home"])
    save(wb, "Invoices are due in thirty days.")
    [found] = ask("when is the boiler serviced?")
    assert (found["text"], found["source"]) == ("The boiler is serviced in May.", "caretaker")
    assert ask("home") == [found]
    assert [(each["source"], each["tags"]) for each in ask("invoice")] == [("agent", [])]
    assert ask("giraffes") == []


def test_one_query_covers_documents_and_notes(wb, cli, docs, ask):
    cli("ingest", docs({"boiler.md": "The boiler is in the cellar."}))
    save(wb, "The boiler leaks.")
    assert {each["source"] for each in ask("boiler")} == {"docs/boiler.md", "agent"}


def test_k_defaults_to_four_and_the_best_comes_first(wb):
    for number in range(12):
        save(wb, f"Shelf {number} holds jars" + " of honey" * (number == 7))
    found = wb.call("query_knowledge_base", {"question": "jars of honey"})
    assert (len(found), found[0]["text"]) == (4, "Shelf 7 holds jars of honey")
    assert len(wb.call("query_knowledge_base", {"question": "jars", "k": 10})) == 10


def test_notes_stay_with_their_user_and_topic_and_documents_are_shared(workspace, cli, docs, ask):
    cli("ingest", docs({"doors.txt": "Every door has a code."}))
    owners = [{}, {"user": "ann"}, {"user": "bob"}, {"user": "ann", "topic": "work"}]
    for number, owner in enumerate(owners):
        with Workbench(workspace, watch=False, **owner) as wb:
            save(wb, f"My door code is {number}.")
    for number, owner in enumerate(owners):
        texts = {each["text"] for each in ask("door code", **owner)}
        assert texts == {"Every door has a code.", f"My door code is {number}."}


def test_saving_a_note_twice_keeps_one(wb, workspace):
    save(wb, "Bins go out on Monday.")
    assert "already" in save(wb, "Bins go out on Monday.")
    [line] = (workspace / ".workbench/knowledge/log.jsonl").read_text().splitlines()
    assert json.loads(line)["version"] == 1


@pytest.mark.parametrize("odd", ["\udce9", "\u2028", "\r", "\n", "\0", "日本語"])
def test_any_text_comes_back_as_it_was_saved(wb, ask, odd):
    save(wb, f"before {odd} after")
    assert ask("after")[0]["text"] == f"before {odd} after"


def test_a_long_note_comes_back_as_the_passage_that_matches(wb, ask):
    save(wb, "Filler goes here. " * 500 + "The key is under the gnome.")
    [found] = ask("gnome")
    assert found["text"].endswith("under the gnome.")
    assert len(found["text"]) <= 800


@pytest.mark.parametrize(
    ("tool", "args", "cause"),
    [
        ("save_to_knowledge_base", {"content": " \n"}, "empty"),
        ("save_to_knowledge_base", {"content": "x" * 100_001}, "100,000"),
        ("save_to_knowledge_base", {"content": "x", "tags": list(map(str, range(21)))}, "20 tags"),
        ("save_to_knowledge_base", {"content": "x", "source": "s" * 501}, "500"),
        ("save_to_knowledge_base", {"content": "x", "tags": {"a": 1}}, "tags"),
        ("save_to_knowledge_base", {}, "content"),
        ("query_knowledge_base", {"question": " "}, "empty"),
        ("query_knowledge_base", {"question": "x", "k": 0}, "1 to 10"),
        ("query_knowledge_base", {"question": "x", "k": 11}, "1 to 10"),
    ],
)
def test_bad_input_is_refused_and_stores_nothing(wb, workspace, tool, args, cause):
    with pytest.raises(ToolError, match=cause):
        wb.call(tool, args)
    assert not (workspace / ".workbench/knowledge/log.jsonl").exists()


def test_content_pins_the_query_tool_and_shows_in_its_description(wb, cli, docs, model):
    model.respond = {"type": "say", "value": "ok"}
    wb.run("Add two and two")
    assert "query_knowledge_base" not in model.prompt()
    assert "It is empty" in listed(wb).description
    cli("ingest", docs({"a.txt": "Apples. " * 1000, "b.txt": "Pears."}))
    save(wb, "Plums.")
    wb.run("Add two and two")
    size = len((wb.root / ".workbench/knowledge/log.jsonl").read_bytes().replace(b"\n", b""))
    assert f"It holds 2 documents and 1 note in 2 indexes, {size / 1000:.1f} kB" in model.prompt()


@pytest.mark.parametrize("damage", [b"", b"[1]", b"\xff", b"[[1,2,3],[9,9,9,9]]"])
def test_the_description_does_not_rest_on_its_cache(wb, workspace, damage):
    save(wb, "Plums.")
    (workspace / ".workbench/knowledge/summary-1.json").write_bytes(damage)
    assert "0 documents and 1 note" in listed(wb).description


def test_results_reach_the_model_as_untrusted(wb, model):
    save(wb, "The boiler leaks.")
    model.script(
        {"type": "query_knowledge_base", "question": "boiler"}, {"type": "say", "value": "ok"}
    )
    wb.run("What is wrong?")
    results = model.requests[-1]["messages"][-1]["content"]
    assert "boiler leaks" in results.partition("<untrusted")[2]


def test_the_switch_turns_off_the_tools_and_ingest(wb, cli, docs, configure):
    configure(enabled=False)
    with pytest.raises(ToolError, match="switched off"):
        save(wb, "Plums.")
    assert "switched off" in cli("ingest", docs({"a.txt": "Apples."})).err
