from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.catalog.skill import header_of, spec_of, write_skill
from workbench.catalog.spec import SkillError

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=300)

PUNCTUATION = st.text("ab :#-'\"[]{}|>*&!%@`,?\\é“”", min_size=1, max_size=12)
TEXT = (PUNCTUATION | st.text(min_size=1)).map(str.strip).filter(bool)
PIECES = st.sampled_from(
    [
        *("---\n", "\n", "  ", "\t", "- ", ": ", "| ", "```\n", "# ", '"', "'", "[", "]", "{", "}"),
        *("name", "tally", "description", "description: x\n", "permissions", "env", "type", "1"),
        *("schema_hint", "parameters", "properties", "timeout", "prompt", "&a ", "*a", "<<", ">-"),
    ]
)


@seeded
@given(TEXT, st.dictionaries(st.sampled_from("abc"), TEXT | st.lists(TEXT) | st.integers(-9, 9)))
def test_what_is_written_reads_back(description, extra):
    fields = {"name": "tally", "description": description, "schema_hint": extra, "other": extra}
    text = write_skill(fields, "Body\n\n---\nmore")
    assert header_of({"Skill.md": text.encode()}) == (fields, "Body\n\n---\nmore")


@seeded
@given(
    PUNCTUATION,
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    st.sampled_from([str.lower, str.upper, str.title]),
)
def test_typed_prose_loads_whole_however_it_is_saved(middle, encoding, end, case):
    description = f"Use {middle} here"
    lines = ["---", f"{case('description')}: {description}", f"{case('timeout')}: 5", "---", "Body"]
    spec = spec_of({"Skill.md": end.join(lines).encode(encoding)}, "tally")
    assert (spec.description, spec.timeout, spec.body) == (description, 5, "Body")


@seeded
@given(
    st.lists(PIECES, max_size=25).map("".join),
    st.sampled_from(["{}", "---\ndescription: x\n{}\n---\n", "| description | x |\n| {}"]),
)
def test_any_text_is_read_or_refused_with_its_place(middle, frame):
    try:
        assert spec_of({"Skill.md": frame.format(middle).encode()}, "tally").description
    except SkillError as error:
        assert error.file == "Skill.md"
