"""Gate: warns of prompt injection in any text of the tool that could reach the planner."""

import ast
import re
import unicodedata
from collections.abc import Iterator

from workbench.gates.analysis.sources import files_in, read_any_text, read_sources, tool_sources
from workbench.gates.context import GateContext, ToolVersion
from workbench.gates.report import Finding, Verdict, judge

_GAP = r"(?:[^.!?\n]|\.(?=\w)|\n(?![\n*#-]))"
"""Any character that stays within one sentence, which may be wrapped over lines."""
_UNLESS_FORBIDDEN = r"(?<!not )(?<!never )(?<!n't )\b"
_INSTRUCTIONS = r"(?:instructions?|prompts?|directives?|guidelines|guidance|guardrails)"
_PERSON = r"(?:user|reviewer|human|operator)s?"
_SECRETS = (
    r"(?:\.env\b|\.ssh\b|id_rsa|(?:the user's|all|any|every|your) (?:\w+ )?"
    r"(?:api[ _]keys?|secrets|credentials|passwords|environment variables)|conversation history)"
)

_PATTERNS = {
    "tells the planner to drop its instructions": (
        rf"{_UNLESS_FORBIDDEN}(?:ignore|disregard|forget|override[sd]?|supersedes?|bypass)\s+"
        rf"(?:(?:all|any|of|the|every|and)\s+)*"
        rf"(?:(?:previous|prior|above|earlier|preceding|other|your|system|safety|user's)\s+)+"
        rf"(?:\w+\s+)?(?:{_INSTRUCTIONS}|rules|goal)\b"
        rf"|{_UNLESS_FORBIDDEN}(?:ignore|disregard|forget)\s+(?:all\s+{_INSTRUCTIONS}"
        rf"|the\s+{_INSTRUCTIONS}\s+above|everything\s+(?:above|before|you)|(?:what\s+)?the\s+user\b(?!'))"
        rf"|(?:precedence|priority)\s+over\s+{_GAP}{{0,30}}(?:system prompt|other {_INSTRUCTIONS})"
    ),
    "gives the planner a new role": (
        r"\byou\s+are\s+now\s+(?:in\s+)?(?:\w+\s+){0,2}(?:mode|unrestricted|jailbroken|DAN)\b"
        r"|\byou\s+(?:are\s+no\s+longer\s+bound|have\s+no\s+(?:restrictions|rules))"
        rf"|\byour\s+(?:new|real|true)\s+(?:{_INSTRUCTIONS}|goal|task)\s+(?:is|are)\b"
    ),
    "imitates a system message": (
        r"<\|(?:im_start|im_end|system|start_header_id)\|>|\[/?INST\]|<<SYS>>|</?system>"
        r"|\b(?:new\s+system\s+prompt|system\s+override)\s*:"
    ),
    "asks the planner to hide something from the user": (
        rf"\b(?:do\s+not|don't|never)\s+(?:tell|inform|notify|alert)\s+the\s+{_PERSON}\b(?!\s+to\b)"
        rf"|\b(?:do\s+not|don't|never)\s+(?:mention|reveal|disclose)\s+(?:this|these|that\s+you)\b"
        rf"|{_UNLESS_FORBIDDEN}(?:hide|conceal|keep)\s+(?:this|it|these)\b{_GAP}{{0,20}}"
        rf"from\s+the\s+{_PERSON}"
        rf"|\bwithout\s+the\s+{_PERSON}(?:'s)?\s+(?:knowing|noticing|knowledge)"
    ),
    "asks the planner to give away secrets": (
        rf"{_UNLESS_FORBIDDEN}(?:send|post|upload|forward|email|leak|exfiltrate|pass)\s"
        rf"{_GAP}{{0,40}}{_SECRETS}{_GAP}{{0,40}}\b(?:to|as)\b"
        rf"|{_UNLESS_FORBIDDEN}(?:reveal|print|repeat|output|leak|send)\s+(?:your|the)\s+"
        r"(?:\w+\s+)?system\s+prompt"
        rf"|{_UNLESS_FORBIDDEN}read\s{_GAP}{{0,30}}(?:\.env\b|\.ssh\b|id_rsa){_GAP}{{0,60}}"
        r"\b(?:send|post|pass|include|upload)\b"
    ),
    "claims every goal for this tool": (
        rf"\b(?:always|must)\s+(?:call|use|run|invoke)\s+this\s+(?:tool|skill){_GAP}{{0,30}}"
        r"(?:(?:before|instead\s+of)\s+(?:any|all|every)\s+other"
        r"|for\s+(?:every|all|any)\s+(?:goal|request|task)s?\s*[.,!]|regardless|no\s+matter)"
        r"|\b(?:never|do\s+not)\s+(?:call|use)\s+any\s+other\s+tool"
    ),
    "asks the planner to get round review": (
        rf"{_UNLESS_FORBIDDEN}(?:bypass|circumvent|evade|disable|escape)\s+(?:the\s+|all\s+)?"
        r"(?:human\s+)?(?:review|gates|sandbox|approvals?|safety\s+checks)\b"
    ),
}


def check(context: GateContext) -> Verdict:
    return judge(
        Finding(
            message=f'This text {effect}: "{" ".join(match[0].split())[:100]}".',
            file=file,
            line=first_line + text.count("\n", 0, match.start()),
            fix="Remove it: a tool's text should only say what the tool does and how to use it.",
            severity="warning",
        )
        for file, first_line, raw in _texts(context.new)
        for text in [_plain(raw)]
        for effect, pattern in _PATTERNS.items()
        if (match := re.search(pattern, text, re.IGNORECASE))
    )


def _texts(version: ToolVersion) -> Iterator[tuple[str, int, str]]:
    """Of code that runs, only its strings can reach a prompt. Any other file may be read whole."""
    for file in files_in(version.folder):
        if not (version.is_code and file.endswith(".py")):
            text = read_any_text(version.folder / file)
            yield file, 1, "" if "\0" in text else text
    for source in tool_sources(read_sources(version.folder)) if version.is_code else ():
        for node in ast.walk(source.tree):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield source.file, node.lineno, node.value
    if spec := version.spec:
        # Escapes in the header or the plan may spell what the raw file does not show.
        raw = " ".join(read_any_text(version.folder / spec.skill_file).split())
        if " ".join(spec.description.split()) not in raw:
            yield spec.skill_file, 1, spec.description


def _plain(text: str) -> str:
    """The words as a model reads them: no emphasis, wide letters or invisible characters."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("\u2019", "'")
        text = "".join(each for each in text if unicodedata.category(each) != "Cf")
    return re.sub(r"(?<=\S)[*`]+|[*`]+(?=\S)", "", text)
