"""save_to_knowledge_base and query_knowledge_base."""

from collections.abc import Sequence
from functools import partial

from planner.protocols import Json
from workbench.builtins.knowledge.base import KnowledgeBase
from workbench.builtins.knowledge.index import IndexUnavailableError
from workbench.builtins.knowledge.passages import notes_index
from workbench.builtins.knowledge.records import Note
from workbench.errors import ModelError, ToolError
from workbench.runs.context import CallContext

MOST_RESULTS = 10
MAX_CONTENT = 100_000
MAX_QUESTION = 2000
MAX_LABEL = 500
MAX_TAGS = 20


def save(
    content: str, source: str, tags: Sequence[str], ctx: CallContext, base: KnowledgeBase
) -> str:
    tags = list(dict.fromkeys(tag.strip() for tag in tags if tag.strip()))
    if not content.strip():
        raise ToolError("The content is empty. Give the fact or note to save.")
    if len(content) > MAX_CONTENT:
        raise ToolError(f"A note holds up to {MAX_CONTENT:,} characters. Save it in parts.")
    if len(tags) > MAX_TAGS or max(len(source), len("".join(tags))) > MAX_LABEL:
        raise ToolError(
            f"Give at most {MAX_TAGS} tags. The source, and the tags together, hold up to "
            f"{MAX_LABEL} characters each."
        )
    source = source.strip() or "agent"
    note = Note(owner=ctx.scope.owner, source=source, tags=tags, content=content.strip())
    if note.key in base.log.entries():
        return "The knowledge base already holds this note."
    base.log.append(note)
    try:
        base.index(partial(_progress, ctx), [notes_index(note.owner)])
    except (IndexUnavailableError, ModelError) as error:
        return f"Saved to the knowledge base. For now it is found by its words alone. {error}"
    return "Saved to the knowledge base."


def query(question: str, k: int, ctx: CallContext, base: KnowledgeBase) -> list[dict[str, Json]]:
    if not question.strip():
        raise ToolError("The question is empty. Say what to search for.")
    if not 1 <= k <= MOST_RESULTS:
        raise ToolError(f"k must be from 1 to {MOST_RESULTS}, not {k}.")
    found = base.search(question[:MAX_QUESTION], k, ctx.scope.owner, partial(_progress, ctx))
    return [dict(result) for result in found]


def _progress(ctx: CallContext, done: int, total: int) -> None:
    """A call may have a whole index to build, so it is shown and can be cancelled."""
    if done < total:
        ctx.scope.check()
        ctx.progress(f"indexing the knowledge base: {done:,} of {total:,} passages")
