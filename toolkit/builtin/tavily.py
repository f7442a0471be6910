"""Searches the web through Tavily, which needs a key."""

from pydantic import SecretStr

from toolkit.builtin.web import SearchResult, Service, search_results
from toolkit.core.tools import BaseTool, tool
from toolkit.models import environment
from toolkit.util.errors import ToolkitError
from toolkit.util.secrets import remember


def tavily_tool(
    api_key: str | SecretStr | None = None,
    max_results: int = 5,
    *,
    search_depth: str | None = None,
    include_answer: bool = False,
    timeout: float = 20,
    base_url: str = "https://api.tavily.com",
) -> BaseTool:
    """Make `search_tavily`. The key is `api_key`, or TAVILY_API_KEY in the environment or .env."""
    given = api_key.get_secret_value() if isinstance(api_key, SecretStr) else api_key
    saved = (environment.value(source, "TAVILY_API_KEY") for source in environment.sources())
    key = (given or next(filter(None, saved), "")).strip()
    if not (key and key.isascii() and key.isprintable()):
        raise ToolkitError(
            "tavily_tool needs a key of plain letters and digits. Set TAVILY_API_KEY or pass "
            "api_key=, or use web_search_tool(), which needs none."
        )
    remember(key)
    service = Service("Tavily", timeout, {"Authorization": f"Bearer {key}"})

    def search_tavily(query: str) -> list[SearchResult]:
        """Search the web and get the most relevant passage of each page.

        Use it for news and for facts that may have changed recently.

        Args:
            query: A question or a few keywords, such as "latest Python release".
        """
        body = {"query": query, "max_results": max_results}
        body |= {"search_depth": search_depth} if search_depth else {}
        body |= {"include_answer": include_answer} if include_answer else {}
        with service.reply("POST", f"{base_url.rstrip('/')}/search", json=body) as reply:
            found = [(page["title"], page["url"], page["content"]) for page in reply["results"]]
            answer = [("Tavily's answer", "", reply["answer"])] if reply.get("answer") else []
            return search_results("Tavily", query, answer + found, len(answer) + max_results)

    return tool(search_tavily)
