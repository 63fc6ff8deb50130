"""Names the cause when a tab or a Markdown formatter has damaged the header of a Skill.md."""

import re

from workbench.workspace.loading.text import FileError, line_at
from workbench.workspace.loading.yaml import blame_tab

_RESTORE = (
    "Restore it as `---`, one `key: value` on each line, and `---`. "
    "Then have the formatter skip this file or keep front matter."
)
_KEY = r"(?:name|description|type):"
_RULE = r"(?:(?:\\?[-_*] ?){3,200}+|<hr ?/?>)"
# A formatter that knows no front matter takes the dashes for a rule and a heading's underline.
_LAYOUTS = {
    rf"{_RULE}\n\n(?:(?!---)[^\n]*+\n){{0,20}}?(?P<at>)\#\# (?:{_KEY}|permissions:)": (
        "it has become a Markdown heading"
    ),
    rf"(?!---)(?P<at>){_RULE}\n++{_KEY}": "its `---` has been replaced or escaped",
    rf"(?P<at>)--- +{_KEY}": "its lines have been joined into one",
    r"---\n++(?P<at>)name: [\w-]++(?: |<br ?/?>)++\w++: ": "its lines have been joined into one",
}
_MARKUP = re.compile(
    r"\\[][_*#<>-] | \\$ | &(?:\#x?[0-9a-fA-F]+|nbsp); | <br\ ?/?> | ^\*\*(?=\w+:?\*\*)"
    r"| ^\s*[*+](?=\ )",
    re.VERBOSE,
)


def find_reformatting(text: str, source: str) -> FileError | None:
    """The error to report if the file starts with a header that is now laid out as Markdown."""
    start = len(text) - len(text.lstrip())
    for pattern, cause in _LAYOUTS.items():
        if found := re.compile(pattern, re.IGNORECASE).match(text, start):
            problem = f"A formatter seems to have rewritten the header: {cause}."
            return FileError(problem, source, line_at(text, found.start("at")), _RESTORE)
    return None


def diagnose(error: FileError, text: str) -> FileError:
    """The damage that led to this error in the Skill.md's `text`, or else the error itself."""
    if cause := find_reformatting(text, error.file) or blame_tab(error, text):
        return cause
    if "never closed" in error.problem and (dashes := re.search(r"(?m)^([ \t]+)---\s*$", text)):
        problem = f"This `---` is indented with {'a tab' if chr(9) in dashes[1] else 'spaces'}."
        line = line_at(text, dashes.start())
        return FileError(problem, error.file, line, "Put both rows of dashes at the margin.")
    if not error.line:
        return error
    before, line_text = ["", "", *text.split("\n")[: error.line]][-2:]
    if markup := _MARKUP.search(line_text):
        cause_text = (
            f"This line holds the Markdown `{markup[0].strip()}`, as a formatter leaves it."
        )
        fix = f"Write it as plain YAML. As it stands: {error.problem}"
        return FileError(cause_text, error.file, error.line, fix)
    if "not valid YAML" in error.problem and re.match(r"\w[^:]*$", line_text) and ": " in before:
        problem = "This line has no key and no indent, as when a formatter wraps the line above."
        return FileError(problem, error.file, error.line, "Indent it, or join the two lines.")
    return error
