"""Ready-made tools, safe with their default settings. Each imports its libraries when built."""

from toolkit.builtin.arithmetic import calculator
from toolkit.builtin.duckduckgo import web_search_tool
from toolkit.builtin.files import file_tools
from toolkit.builtin.human import ask_human
from toolkit.builtin.python import python_tool
from toolkit.builtin.shell import shell_tool
from toolkit.builtin.sql import sample_database, sql_tool
from toolkit.builtin.tavily import tavily_tool
from toolkit.builtin.weather import weather_tool
from toolkit.builtin.wikipedia import wikipedia_tool
from toolkit.util import spellings

__all__ = [
    "ask_human",
    "calculator",
    "file_tools",
    "python_tool",
    "sample_database",
    "shell_tool",
    "sql_tool",
    "tavily_tool",
    "weather_tool",
    "web_search_tool",
    "wikipedia_tool",
]


def __getattr__(name: str) -> object:
    spellings.refuse_old(name, spellings.NAMES, ImportError)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
