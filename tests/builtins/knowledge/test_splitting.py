from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.builtins.knowledge.passages import split


@settings(deadline=None)
@given(st.lists(st.sampled_from([" ", "\n", "\n\n", ". ", " " * 150]), max_size=300))
def test_every_word_lies_whole_in_a_passage_of_bounded_size(gaps):
    text = "".join(f"w{number}w{gap}" for number, gap in enumerate(gaps))
    passages = list(split(text, 100))
    assert all(0 < len(passage) <= 100 for passage in passages)
    assert all(any(f"w{n}w" in passage for passage in passages) for n in range(len(gaps)))


def test_paragraphs_stay_whole_and_unbroken_text_is_cut():
    first, second = "One two. " * 7 + "End.", "Three four. " * 6 + "End."
    assert list(split(f"{first}\n\n{second}", 100)) == [first, second]
    assert list(split("x" * 250, 100)) == ["x" * 100, "x" * 100, "x" * 50]
