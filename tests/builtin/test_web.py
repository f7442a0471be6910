"""Each web tool against a local server that answers in its service's documented form."""

import socket

import pytest

from toolkit import ToolException, ToolkitError
from toolkit.builtin import tavily_tool, weather_tool, web_search_tool, wikipedia_tool

KEY = "tvly-only-in-tests"
MAKERS = {
    "Wikipedia": wikipedia_tool,
    "Tavily": lambda **options: tavily_tool(KEY, **options),
    "Open-Meteo": weather_tool,
    "DuckDuckGo": web_search_tool,
}
JSON_SERVICES = list(MAKERS)[:3]


def test_wikipedia(server):
    pages = [
        {"pageid": 8, "ns": 0, "title": "山海关", "index": 2, "fullurl": "u2"},
        {"pageid": 9, "ns": 0, "title": "长城", "index": 1, "fullurl": "u1", "extract": "墙" * 900},
    ]
    server.replies.append({"batchcomplete": True, "query": {"pages": pages}})
    assert wikipedia_tool("zh_CN", base_url=server.url).invoke("长城 & x=1") == [
        {"title": "长城", "url": "u1", "text": "墙" * 600 + "..."},
        {"title": "山海关", "url": "u2", "text": ""},
    ]
    path, fields, headers = server.requests[0]
    assert (path, fields["gsrsearch"], fields["variant"]) == ("/w/api.php", "长城 & x=1", "zh-cn")
    assert headers["User-Agent"].startswith("toolkit-lab/")


def test_wikipedia_errors(server):
    server.replies.append({"error": {"code": "missingparam", "info": "gsrsearch must be set."}})
    with pytest.raises(ToolException, match="must be set"):
        wikipedia_tool(base_url=server.url).invoke("x")
    with pytest.raises(ToolkitError, match="language code"):
        wikipedia_tool("example.org/", base_url=server.url)


def test_tavily(server, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHON_DOTENV_DISABLED", raising=False)
    (tmp_path / ".env").touch()
    with pytest.raises(ToolkitError, match="TAVILY_API_KEY"):
        tavily_tool(base_url=server.url)
    (tmp_path / ".env").write_text(f"TAVILY_API_KEY={KEY}\n", encoding="utf-8")
    page = {"title": "T", "url": "u", "content": "a\n b", "score": 0.8, "raw_content": None}
    server.replies.append({"query": "q", "results": [page], "response_time": 1.1})
    search = tavily_tool(max_results=2, base_url=server.url)
    assert search.invoke("q") == [{"title": "T", "url": "u", "text": "a b"}]
    path, fields, headers = server.requests[0]
    assert (path, fields) == ("/search", {"query": "q", "max_results": 2})
    assert headers["Authorization"] == f"Bearer {KEY}"

    server.replies.append((401, {"detail": {"error": f"Unauthorized: invalid key {KEY}"}}))
    message = search.invoke({"name": search.name, "args": {"query": "q"}, "id": "1"})
    assert "Unauthorized" in message.content
    assert KEY not in message.content


def test_duckduckgo(server):
    def result(url, title):
        return (
            f'<div class="links_main result__body"><h2 class="result__title"><a href="{url}">'
            f'{title}</a></h2><a class="result__snippet" href="{url}">About <b>{title}</b></a>'
            "</div>"
        )

    advert = result("https://duckduckgo.com/y.js?ad=1", "Buy")
    wrapped = result("//duckduckgo.com/l/?uddg=https%3A%2F%2Fexample.org%2Fa&amp;rut=1", "长城")
    server.replies.append(f"<html><body>{advert}{wrapped}{result('u', 'More')}</body></html>")
    assert web_search_tool(1, base_url=server.url).invoke("长城") == [
        {"title": "长城", "url": "https://example.org/a", "text": "About 长城"}
    ]
    assert server.requests[0][1]["q"] == "长城"


PLACES = [
    {
        "name": "Paris",
        "latitude": 48.85,
        "longitude": 2.35,
        "country": "France",
        "country_code": "FR",
    },
    {
        "name": "Paris",
        "latitude": 33.66,
        "longitude": -95.56,
        "country": "United States",
        "country_code": "US",
        "admin1": "Texas",
    },
]
FORECAST = {
    "current": {
        "time": "2025-05-01T12:00",
        "temperature_2m": 21.5,
        "relative_humidity_2m": 40,
        "wind_speed_10m": 9.0,
        "weather_code": 2,
    },
    "daily": {
        "time": ["2025-05-01"],
        "weather_code": [61],
        "temperature_2m_min": [12.0],
        "temperature_2m_max": [23.0],
    },
}


def test_weather(server):
    server.replies += [{"results": PLACES}, FORECAST]
    assert weather_tool(base_url=server.url).invoke("Paris, texas") == {
        "place": "Paris, Texas, United States",
        "local_time": "2025-05-01T12:00",
        "sky": "partly cloudy",
        "temperature_c": 21.5,
        "humidity_percent": 40,
        "wind_km_h": 9.0,
        "forecast": [{"date": "2025-05-01", "sky": "rain", "low_c": 12.0, "high_c": 23.0}],
    }
    (first, search, _), (second, forecast, _) = server.requests
    assert (first, search["name"]) == ("/v1/search", "Paris")
    assert (second, forecast["latitude"]) == ("/v1/forecast", "33.66")


def test_weather_never_takes_a_namesake_elsewhere(server):
    server.replies.append({"results": PLACES})
    with pytest.raises(ToolException, match="It knows: Paris, France; Paris, Texas"):
        weather_tool(base_url=server.url).invoke("巴黎，肯尼亚")
    assert server.requests[0][1]["language"] == "zh"
    server.replies.append({"results": PLACES})
    with pytest.raises(ToolException, match="knows no place"):
        weather_tool(base_url=server.url).invoke("Paris, Idaho, United States")


@pytest.mark.parametrize(
    ("service", "reply", "cause"),
    [
        ("Wikipedia", {"batchcomplete": True}, "found nothing"),
        ("Tavily", {"results": []}, "found nothing"),
        ("Open-Meteo", {"generationtime_ms": 0.4}, "knows no place"),
        ("Open-Meteo", (400, {"error": True, "reason": "Bad count"}), "Bad count"),
        ("DuckDuckGo", '<html><div class="no-results">None</div></html>', "found nothing"),
        ("DuckDuckGo", (202, "<html>Are you a robot?</html>"), "too many requests"),
        ("Tavily", "x" * 5_000_001, "sent over"),
        *[(name, (429, "Slow down"), "Try again in 7 s") for name in JSON_SERVICES],
        *[(name, (503, "<html>"), "HTTP 503") for name in JSON_SERVICES],
        *[(name, odd, "usual form") for name in JSON_SERVICES for odd in ("<html>Log in", [1])],
    ],
    ids=lambda value: str(value)[:15],
)
def test_faults(server, service, reply, cause):
    server.replies.append(reply)
    with pytest.raises(ToolException, match=f"{service}.*{cause}"):
        MAKERS[service](base_url=server.url).invoke("Paris")


@pytest.mark.parametrize("service", MAKERS)
def test_a_silent_server(server, service):
    server.replies.append(None)
    with pytest.raises(ToolException, match=r"did not answer within 0\.2 s"):
        MAKERS[service](base_url=server.url, timeout=0.2).invoke("Paris")


@pytest.mark.parametrize("service", MAKERS)
def test_no_network(server, service):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(ToolException, match=f"Could not reach {service}"):
            MAKERS[service](base_url=f"http://127.0.0.1:{ours.getsockname()[1]}").invoke("Paris")


@pytest.mark.parametrize(
    ("city", "state"),
    [
        ("London, UK", "England"),
        ("London, U.K.", "England"),
        ("London, CA", "Ontario"),
        ("London, ON, Canada", "Ontario"),
        ("London, USA", "Kentucky"),
        ("London, OH, US", "Ohio"),
    ],
)
def test_weather_reads_a_region_s_usual_short_forms(server, city, state):
    rows = [("England", "GB"), ("Ontario", "CA"), ("Kentucky", "US"), ("Ohio", "US")]
    here = {"name": "London", "latitude": 0, "longitude": 0}
    places = [{**here, "admin1": name, "country_code": code} for name, code in rows]
    server.replies += [{"results": places}, FORECAST]
    assert weather_tool(base_url=server.url).invoke(city)["place"] == f"London, {state}"


def test_the_searches_take_langchain_s_options_and_a_contact(server):
    page = {"title": "t", "url": "u", "content": "c", "index": 1, "fullurl": "u", "extract": "abcd"}
    server.replies += [{"answer": "Yes.", "results": [page]}, {"query": {"pages": [page]}}]
    tavily = tavily_tool(KEY, 1, search_depth="advanced", include_answer=True, base_url=server.url)
    assert [each["text"] for each in tavily.invoke("q")] == ["Yes.", "c"]
    options = {"top_k_results": 2, "doc_content_chars_max": 3, "contact": "me@example.com"}
    assert wikipedia_tool(base_url=server.url, **options).invoke("q")[0]["text"] == "abc..."
    (_, body, _), (_, query, headers) = server.requests
    assert (body["search_depth"], body["include_answer"], query["gsrlimit"]) == (
        "advanced",
        True,
        "2",
    )
    assert headers["User-Agent"].endswith(" (me@example.com)")
