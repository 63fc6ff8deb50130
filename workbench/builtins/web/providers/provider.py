"""What a search service is given, and what it gives back."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import httpx

from planner.protocols import Json
from workbench.builtins.web.transfer import read_body
from workbench.errors import ToolError
from workbench.workspace.settings.sections import WebSettings


@dataclass(frozen=True)
class SearchResult:
    title: str
    url: str
    snippet: str


@dataclass(frozen=True)
class SearchProvider:
    title: str
    search: Callable[["SearchQuery"], list[SearchResult]]
    url: str | None = None
    key_variable: str | None = None
    url_variable: str | None = None
    if_refused: str = ""
    """What to do about a 401 or 403."""


@dataclass(frozen=True)
class SearchQuery:
    text: str
    count: int
    provider: SearchProvider
    url: str
    key: str
    client: httpx.Client
    settings: WebSettings

    def request(self, method: str, path: str, **options: Any) -> Mapping[str, Json]:
        """The service's JSON object. A redirect is not followed, as the key would go with it."""
        title = self.provider.title
        with self.client.stream(method, self.url + path, **options) as response:
            if not response.is_success:
                advice = {429: "Too many searches: wait, then try again."}
                advice |= dict.fromkeys((401, 403, 422), self.provider.if_refused)
                status = response.status_code
                raise ToolError(f"{title} answered {status}. {advice.get(status, '')}".strip())
            body = read_body(response, f"The answer of {title}", self.settings.max_bytes)
        try:
            answer = json.loads(body)
        except (ValueError, RecursionError):
            answer = None
        if not isinstance(answer, dict):
            raise self._format_error()
        return answer

    def results(self, holder: Json, snippet: str) -> list[SearchResult]:
        """Reads `holder["results"]`, whose items have a title, a url and the field `snippet`."""
        items = holder.get("results") if isinstance(holder, dict) else None
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            raise self._format_error()
        fields: Sequence[str] = ("title", "url", snippet)
        return [SearchResult(*(str(item.get(name) or "") for name in fields)) for item in items]

    def _format_error(self) -> ToolError:
        return ToolError(
            f"The answer is not that of {self.provider.title}'s API. "
            "Check capabilities.web.search_url."
        )
