from tests.ledger.acts import edit, head, release


def test_the_log_is_newest_first_with_filters_and_diffs(wb, cli):
    first, second = release(wb, body="One."), release(wb, body="Two.")
    entries = cli("log", "--json").json
    assert [entry["commit"] for entry in entries] == [second.commit, first.commit]
    promised = {"commit", "date", "action", "tool", "digest", "origin", "model", "run", "reviewer"}
    assert promised <= entries[0].keys()
    assert entries[0]["reviewer"] == "Tester <tester@example.com>"
    assert "-One.\n+Two.\n" in cli("log", "style", "-n", "1", "--diff").out
    assert "+One." in cli("log", "-p", "--json").json[1]["diff"]
    assert first.digest[:12] in cli("log").out
    assert cli("log", "--action", "retire", "--json").json == []
    assert cli("log", "--action", "delete").status == 2


def test_verify_exits_1_until_the_difference_is_decided(wb, cli, workspace):
    release(wb)
    assert cli("verify").status == 0
    edit(workspace / "src/tools/style")
    found = cli("verify", "--json")
    assert (found.status, found.json["ok"]) == (1, False)
    assert [(each["tool"], each["status"]) for each in found.json["tools"]] == [
        ("style", "modified")
    ]
    assert "workbench rollback style" in cli("verify").out
    assert cli("rollback", "style").status == cli("verify").status == 0
    assert cli("verify", "--signed").status == 1


def test_retire_and_rollback_are_commits_with_their_reasons(wb, cli, workspace):
    first = release(wb, body="One.")
    release(wb, body="Two.")
    assert cli("retire", "style", "--reason", "Unused", "--json").json == {
        "commit": head(workspace)
    }
    assert cli("call", "style").status != 0
    assert cli("rollback", "style", "--to", first.commit, "--json").json == {
        "commit": head(workspace)
    }
    assert "One." in cli("call", "style").out
    assert "(Unused)" in cli("log").out
    assert cli("rollback", "nothing").status == cli("retire", "nothing").status == 2
