"""Gets the weather from Open-Meteo, with no key: one request finds the city, one its weather."""

import re
from typing import Any

from toolkit.builtin.web import Service
from toolkit.core.tools import BaseTool, tool
from toolkit.util.errors import ToolException, needs

# The service gives the World Meteorological Organization's codes. A model needs words.
_CODES = {
    "clear": (0,),
    "mainly clear": (1,),
    "partly cloudy": (2,),
    "overcast": (3,),
    "fog": (45, 48),
    "drizzle": (51, 53, 55),
    "freezing rain": (56, 57, 66, 67),
    "rain": (61, 63),
    "heavy rain": (65,),
    "snow": (71, 73, 77),
    "heavy snow": (75,),
    "rain showers": (80, 81, 82),
    "snow showers": (85, 86),
    "thunderstorm": (95,),
    "thunderstorm with hail": (96, 99),
}
_SKY = {code: words for words, codes in _CODES.items() for code in codes}
_WANTED = {
    "current": "temperature_2m,relative_humidity_2m,wind_speed_10m,weather_code",
    "daily": "weather_code,temperature_2m_min,temperature_2m_max",
    "forecast_days": 3,
    "timezone": "auto",
}


def weather_tool(*, timeout: float = 10, base_url: str | None = None) -> BaseTool:
    """Make `get_weather`. `base_url` stands in for both of Open-Meteo's hosts."""
    service = Service("Open-Meteo", timeout)
    search = f"{(base_url or 'https://geocoding-api.open-meteo.com').rstrip('/')}/v1/search"
    forecast = f"{(base_url or 'https://api.open-meteo.com').rstrip('/')}/v1/forecast"

    def get_weather(city: str) -> dict[str, Any]:
        """Get the current weather in a city, and the forecast for today and the next two days.

        Args:
            city: City name, such as "Paris" or "北京". To tell namesakes apart, add the state or
                country: "Paris, Texas".
        """
        label, position = _find(service, search, city)
        with service.reply("GET", forecast, params={**position, **_WANTED}) as reply:
            now, days = reply["current"], reply["daily"]
            fields = ("time", "weather_code", "temperature_2m_min", "temperature_2m_max")
            return {
                "place": label,
                "local_time": now["time"],
                "sky": _SKY.get(now["weather_code"], "unknown"),
                "temperature_c": now["temperature_2m"],
                "humidity_percent": now["relative_humidity_2m"],
                "wind_km_h": now["wind_speed_10m"],
                "forecast": [
                    {"date": date, "sky": _SKY.get(code, "unknown"), "low_c": low, "high_c": high}
                    for date, code, low, high in zip(*(days[name] for name in fields), strict=True)
                ],
            }

    return tool(get_weather)


def _find(service: Service, url: str, city: str) -> tuple[str, dict[str, float]]:
    name, *rest = (part.strip() for part in re.split("[,，]", city))
    regions = {region for part in rest if (region := _bare(part))}
    # The service matches a Chinese name only when it is asked in Chinese.
    language = "zh" if re.search("[\u4e00-\u9fff]", name) else "en"
    with service.reply(
        "GET", url, params={"name": name, "count": 20, "language": language}
    ) as reply:
        places = reply.get("results", [])
        for place in places:
            if not regions or regions <= _regions_of(place):
                return _label(place), {key: place[key] for key in ("latitude", "longitude")}
        others = "; ".join(_label(place) for place in places[:5])
    advice = f"It knows: {others}." if others else "Check the spelling, or try the English name."
    raise ToolException(f"Open-Meteo knows no place called {city!r}. {advice}")


def _regions_of(place: dict[str, Any]) -> set[str]:
    """Give each way to write a place's county, state and country, such as "ca" and "usa"."""
    with needs("web"):
        import pycountry

    state, code = place.get("admin1", ""), place.get("country_code", "")
    names = [state, code, place.get("admin2", ""), place.get("country", ""), "UK" * (code == "GB")]
    if country := pycountry.countries.get(alpha_2=code):
        parts: Any = pycountry.subdivisions.get(country_code=code)  # type: ignore[no-untyped-call]
        names += [country.alpha_3, country.name, getattr(country, "official_name", "")]
        names += [part.code.partition("-")[2] for part in parts if part.name == state]
    return set(map(_bare, names))


def _bare(name: str) -> str:
    return name.replace(".", "").strip().casefold()


def _label(place: dict[str, Any]) -> str:
    parts = (place.get(key) for key in ("name", "admin1", "country"))
    return ", ".join(dict.fromkeys(part for part in parts if part))
