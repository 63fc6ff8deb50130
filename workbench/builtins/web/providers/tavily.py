"""Tavily's search API."""

from workbench.builtins.web.providers.provider import Provider, Query, Result


def _search(query: Query) -> list[Result]:
    answer = query.ask(
        "POST",
        "/search",
        json={"query": query.text, "max_results": query.count},
        headers={"Authorization": f"Bearer {query.key}"},
    )
    return query.results(answer, "content")


TAVILY = Provider(
    "Tavily",
    _search,
    url="https://api.tavily.com",
    key_variable="TAVILY_API_KEY",
    if_refused="Check TAVILY_API_KEY.",
)
