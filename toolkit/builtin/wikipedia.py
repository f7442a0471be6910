"""Searches Wikipedia through the MediaWiki Action API, in one request."""

import re

from toolkit.builtin.web import (
    MAX_TEXT_CHARACTERS,
    USER_AGENT,
    SearchResult,
    Service,
    search_results,
)
from toolkit.core.tools import BaseTool, tool
from toolkit.util.errors import ToolException, ToolkitError


def wikipedia_tool(
    lang: str = "en",
    max_results: int = 3,
    *,
    top_k_results: int | None = None,
    doc_content_chars_max: int = MAX_TEXT_CHARACTERS,
    contact: str = "",
    timeout: float = 10,
    base_url: str | None = None,
) -> BaseTool:
    """Make `search_wikipedia`. `lang` is a code such as "en", "zh" or, for one script, "zh-cn".

    `top_k_results` is LangChain's name for `max_results`. Wikimedia allows more requests to a
    client that gives a `contact`: your email address or web page.
    """
    if not (contact.isascii() and contact.isprintable()):
        raise ToolkitError("contact goes into an HTTP header, so it must be one line of ASCII.")
    max_results = top_k_results or max_results
    lang = lang.lower().replace("_", "-")
    if not re.fullmatch(r"[a-z]{2,12}(-[a-z]+)*", lang):
        raise ToolkitError(f"{lang!r} is not a Wikipedia language code, such as 'en' or 'zh'.")
    # Simplified and traditional Chinese are variants of one site.
    is_variant = bool(re.fullmatch("zh-(cn|tw|hk|mo|sg|my|hans|hant)", lang))
    site = (base_url or f"https://{'zh' if is_variant else lang}.wikipedia.org").rstrip("/")
    service = Service(
        "Wikipedia", timeout, {"User-Agent": f"{USER_AGENT} ({contact})"} if contact else {}
    )
    settings = {
        "action": "query",
        "format": "json",
        "formatversion": 2,
        "generator": "search",
        "gsrlimit": max_results,
        "prop": "extracts|info",
        "exintro": 1,
        "explaintext": 1,
        "inprop": "url",
        **({"variant": lang} if is_variant else {}),
    }

    def search_wikipedia(query: str) -> list[SearchResult]:
        """Look up a topic in Wikipedia and get the opening lines of the best articles.

        Use it for settled facts about people, places, history and science, not for news.

        Args:
            query: The topic in a few words, such as "Great Wall of China".
        """
        parameters = {**settings, "gsrsearch": query}
        with service.reply("GET", f"{site}/w/api.php", params=parameters) as reply:
            # This API reports its errors with HTTP 200.
            if "error" in reply:
                raise ToolException(f"Wikipedia refused the search: {reply['error']['info']}")
            pages = sorted(reply.get("query", {}).get("pages", []), key=lambda page: page["index"])
            found = [(page["title"], page["fullurl"], page.get("extract", "")) for page in pages]
            return search_results("Wikipedia", query, found, max_results, doc_content_chars_max)

    return tool(search_wikipedia)
