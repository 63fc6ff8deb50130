"""What can be read off a goal's wording without a model. The word lists are English."""

import itertools
import re
from collections.abc import Iterator

_FILLER = frozenset(
    """a about all an and any are as at be by can could did do does each for from get give has have
    how i id if in into is it its like look many me more much my no now number of on one or our
    please return returns right s show tell than that the their them then there these they this to
    two up us was we were what when where which who whose will with would you your""".split()  # noqa: SIM905
)
_WORD = re.compile(r"[^\W\d_]+")
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])")
_ENDING = re.compile(r"(?<=...)(?:ing|ed|(?<!s)s)$")
_LITERAL = re.compile(
    r"""
      "(?P<double>[^"]+)" | “(?P<curly>[^”]+)” | `(?P<ticked>[^`]+)`
    | (?<!\w)'(?P<single>[^']+)'(?!\w)
    | (?P<url>https?://\S*[\w/])
    | (?<![\w.])(?P<number>-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?)(?!\w|[-/:.@]\w)
    | (?P<token>/?\w+(?:[-/:.@]\w+)*)
    """,
    re.VERBOSE,
)
_CODE = re.compile(r"\d|[_/:.@]|^[A-Z][A-Z-]+$")

ARITHMETIC = re.compile(r"\b(total|altogether|combined|overall|sum|difference|in all)\b", re.I)
"""The goal asks for a figure made of others."""
SEVERAL = re.compile(r"\b(and|or|each|list|why|explain|describe|summari[sz]e|compare)\b", re.I)
"""One value may not be the whole answer."""
ASKS_FOR_VALUE = re.compile(r"\b(what|which|who|where|when|how|give|tell|find|get)\b", re.I)


def stems(text: str) -> frozenset[str]:
    """The words that carry meaning, so cut that `shipping` and `ships` are one."""
    words = (word.lower() for word in _WORD.findall(_CAMEL.sub(" ", text)))
    return frozenset(_stem(word) for word in words if word not in _FILLER and len(word) > 1)


def _stem(word: str) -> str:
    stem = _ENDING.sub("", _ENDING.sub("", word))
    return re.sub(r"(.)\1$", r"\1", stem.removesuffix("e")).replace("y", "i")


def order_in(goal: str) -> frozenset[str]:
    """The stem of the verb with which a single order begins. Empty for a question."""
    wording = re.sub(r"""(?<!\w)(["'`]).+?\1(?!\w)""", " ", goal)
    if "?" in wording or ASKS_FOR_VALUE.search(wording) or SEVERAL.search(wording):
        return frozenset()
    return next(filter(None, map(stems, wording.split())), frozenset())


def literals(text: str) -> Iterator[tuple[str, str, str]]:
    """Each value that the text spells out: the word before it, its kind and itself.

    The kinds are `number`, `code` (an identifier, a path or a quotation) and `name`.
    """
    label, name, end = "", "", 0
    for match in _LITERAL.finditer(text):
        value, gap = match[match.lastgroup or 0], text[end : match.start()]
        opens_sentence = end == 0 or bool(re.search(r"[.?!\n]", gap))
        end = match.end()
        plain = match.lastgroup == "token" and not _CODE.search(value)
        proper = plain and value[0].isupper() and not opens_sentence and value != "I"
        if name and not (proper and gap == " "):
            yield label, "name", name
            label, name = "", ""
        if proper:
            name = f"{name} {value}".strip()
        elif not plain:
            yield label, "number" if match.lastgroup == "number" else "code", value
            label = ""
        elif value.lower() not in ("id", "no", "number", "code"):
            label = value
    if name:
        yield label, "name", name


def names_an_id(name: str) -> bool:
    return bool(re.search(r"(?:\b|_)(?:id|ID)$|[a-z]Id$", name))


def phrases(text: str, known: frozenset[str]) -> list[str]:
    """Words, and pairs of words, that could be a value typed in lower case."""
    found = []
    for clause in re.split(r"[,.;:?!]", ARITHMETIC.sub(",", text)):
        words = [word if stems(word) else "" for word in re.findall(r"[\w-]+", clause)]
        found += [*words, *(f"{a} {b}" for a, b in itertools.pairwise(words) if a and b)]
    return [phrase for phrase in dict.fromkeys(found) if stems(phrase) - known]


def listed(text: str, first: str, second: str) -> bool:
    """Whether `text` names the two side by side, as in "tea and coffee"."""
    pairs = ((re.escape(a), re.escape(b)) for a, b in ((first, second), (second, first)))
    return any(re.search(rf"\b{a}(?:,| and| or| than| plus) {b}\b", text) for a, b in pairs)


def mentions(text: str, value: str) -> bool:
    """Whether `value` stands in `text` as a whole token."""
    plain = re.sub(r"(?<=\d),(?=\d{3})|(?<=\d)\.0+\b", "", text)
    pattern = rf"(?<!\w)(?<!\w[-.]){re.escape(value)}(?!\w|[-.]\d)"
    return any(re.search(pattern, each, re.IGNORECASE) for each in (text, plain))
