"""Renders a Skill.md line by line, so that the reviewer reads every word that the model will.

A full renderer drops comments, link targets, reference definitions and surplus table cells.
This one only replaces the marks of headings, bullets, emphasis and code with styles.
"""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from textual.content import Content

from workbench.tui.text.code import highlight_lines
from workbench.tui.text.lines import Line
from workbench.tui.text.styles import ACCENT, ALARM, FAINT, concat, plain

_HEADER = re.compile(r"\s*---[ \t]*\n(.*?\n)---[ \t]*(?:\n|\Z)", re.DOTALL)
_FENCE = re.compile(r"\s*(```|~~~)")
_HEADING = re.compile(r"(#{1,6}) +(.*)")
_ITEM = re.compile(r"( {0,20})([-*+]|\d{1,9}[.)]|>) +(.*)")
_INLINE = {"strong": "bold", "em": "italic"}
_LONGEST_STYLED = 5000
_BLOCK = "on $foreground 6%"


def render_markdown(text: str) -> list[Line]:
    header = _HEADER.match(text)
    fields = highlight_lines(header[1], "yaml") if header else []
    body = plain(text[header.end() :] if header else text).plain
    return [*(Line(line, plain(" "), _BLOCK) for line in fields), Line(), *_body(body.strip("\n"))]


def _body(text: str) -> Iterator[Line]:
    inline = MarkdownIt("zero").enable(["emphasis", "backticks"])
    fence, in_comment = "", False
    for line in text.split("\n"):
        opening = _FENCE.match(line)
        if fence or opening:
            yield Line(plain(line, FAINT if opening else ""), plain(" "), _BLOCK, code=True)
            if opening:
                fence = opening[1] if not fence else "" if opening[1] == fence else fence
        elif in_comment or "<!--" in line:
            shown = plain(line).stylize(ALARM, 0 if in_comment else line.index("<!--"))
            in_comment = "-->" not in line.rpartition("<!--")[2]
            yield Line(shown)
        elif title := _HEADING.fullmatch(line):
            style = f"bold {ACCENT}" + " underline" * (title[1] == "#")
            yield Line(_styled(inline, title[2]).stylize_before(style))
        elif item := _ITEM.fullmatch(line):
            mark = "▌" if item[2] == ">" else "•" if item[2] in "-*+" else item[2]
            yield Line(_styled(inline, item[3]), plain(f"{item[1]}{mark} ", ACCENT))
        else:
            yield Line(_styled(inline, line))


def _styled(inline: MarkdownIt, text: str) -> Content:
    if len(text) > _LONGEST_STYLED:
        return plain(text)
    parts, styles = [], []
    for token in inline.parseInline(text)[0].children or ():
        if token.nesting > 0:
            styles.append(_INLINE[token.tag])
        elif token.nesting < 0:
            styles.pop()
        else:
            own = ["$text-accent"] if token.type == "code_inline" else []
            parts.append((token.content, " ".join([*styles, *own])))
    return concat(*parts).highlight_regex(r"\w+://[^\s)>]+", style="underline")
