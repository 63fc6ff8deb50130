import textwrap

import pytest

from planner.arguments import check_arguments
from workbench.catalog.skill import spec_of
from workbench.catalog.spec import SkillError

STRING, INTEGER, NULL = {"type": "string"}, {"type": "integer"}, {"type": "null"}
DEFINITIONS = """
from typing import Optional as Maybe
LIMIT = 5
Ids = list[int]
class Colour(str, Enum):
    RED = "red"
    BLUE = "blue"
class Base(TypedDict):
    sku: str
class Line(Base, total=False):
    count: int
@dataclass
class Node:
    children: list["Node"] = field(default_factory=list)
"""


def read(code, lines=""):
    skill = f"---\ndescription: x\n{lines}\n---\n"
    return spec_of({"Skill.md": skill.encode(), "tool.py": textwrap.dedent(code).encode()}, "tally")


def fields(properties, required):
    closed = {"type": "object", "additionalProperties": False}
    return closed | {"properties": properties, "required": required}


@pytest.mark.parametrize(
    ("parameter", "schema"),
    [
        ("x", {}),
        ("x: numpy.ndarray", {}),
        ("x: 'int'", INTEGER),
        ("x: float = -1.5", {"type": "number", "default": -1.5}),
        ("x: int = LIMIT", INTEGER | {"default": 5}),
        ("x: int = len('a')", INTEGER),
        ("x: str = None", {"anyOf": [STRING, NULL], "default": None}),
        ("x: Maybe[str]", {"anyOf": [STRING, NULL]}),
        ("x: typing.Union[int, str | None]", {"anyOf": [INTEGER, STRING, NULL]}),
        ("x: Literal['a', 'b']", STRING | {"enum": ["a", "b"]}),
        ("x: Colour = Colour.RED", STRING | {"enum": ["red", "blue"], "default": "red"}),
        ("x: Ids", {"type": "array", "items": INTEGER}),
        ("x: tuple[str, ...] = ()", {"type": "array", "items": STRING, "default": []}),
        ("x: tuple[int, int]", {"type": "array", "items": INTEGER, "minItems": 2, "maxItems": 2}),
        ("x: Mapping[str, int]", {"type": "object", "additionalProperties": INTEGER}),
        (
            "x: Annotated[int, 'Rows.', Field(ge=1)]",
            INTEGER | {"description": "Rows.", "minimum": 1},
        ),
        ("x: Line", fields({"sku": STRING, "count": INTEGER}, ["sku"])),
        ("x: Node", fields({"children": {"type": "array", "items": {"type": "object"}}}, [])),
    ],
)
def test_an_annotation_becomes_a_schema(parameter, schema):
    assert (
        read(f"{DEFINITIONS}\ndef tool({parameter}): ...").parameters["properties"]["x"] == schema
    )


def test_the_code_is_not_run_and_ctx_is_not_a_parameter():
    spec = read("raise SystemExit\nasync def tool(a: str, ctx, *, b: int = 1) -> str: ...")
    assert spec.parameters == fields({"a": STRING, "b": INTEGER | {"default": 1}}, ["a"])
    assert (spec.returns, spec.older_form) == (STRING, False)


@pytest.mark.parametrize(
    "docstring",
    [
        "Args:\n    path (str): The file\n        to read.\n    top: Ignored.\n"
        "\nReturns:\n    path: No.",
        ":param str path: The file\n    to read.\n:param top: Ignored.",
        "Parameters\n----------\npath : str\n    The file to read.\ntop : int\n    Ignored.",
    ],
)
def test_descriptions_come_from_the_header_and_then_the_docstring(docstring):
    spec = read(
        f'def tool(path, top):\n    """Sum.\n\n{docstring}\n"""',
        "schema_hint:\n  top: How many: see #2",
    )
    assert spec.parameters["properties"] == {
        "path": {"description": "The file to read."},
        "top": {"description": "How many: see #2"},
    }


@pytest.mark.parametrize("arguments", [{"target": [1]}, {"value": "a", "unit": "kg"}, {}])
def test_the_older_form_takes_its_parameters_from_the_header(arguments):
    spec = read(
        "def tool(input_value, runtime=None, **kwargs): ...",
        "schema_hint:\n  unit: string (optional)\n  out: $variable",
    )
    assert spec.older_form
    assert list(spec.parameters["properties"]) == ["unit", "target"]
    assert check_arguments("tally", spec.parameters, arguments) == arguments


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("x = 1\ndef tool(:", "tool.py:2: SyntaxError"),
        ("\n\ndef run(): ...", "tool.py:3: There is no function named `tool`"),
        ("def tool(a, /): ...", "tool.py:1: .*positional-only"),
        ("x = " + "-" * 100_000 + "1", "tool.py.*(nests|complex)"),
    ],
    ids=range(4),
)
def test_code_that_cannot_be_called_says_where(code, message):
    with pytest.raises(SkillError, match=message):
        read(code)


def test_aliases_that_multiply_stay_small():
    aliases = "".join(f"T{n + 1} = tuple[T{n}, T{n}, int]\n" for n in range(60))
    assert len(str(read(f"T0 = str\n{aliases}def tool(x: T60): ...").parameters)) < 500_000
