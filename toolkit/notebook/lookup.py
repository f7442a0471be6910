"""Turns the words on a magic's line into the tools, models and values that they name."""

import re
from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Any

from IPython.core.error import UsageError

from toolkit.core.as_tools import as_tool, as_tools
from toolkit.core.model import ChatModel
from toolkit.core.tools import BaseTool
from toolkit.notebook.flags import Quoted
from toolkit.util.text import did_you_mean

Variables = Mapping[str, Any]


def variable(word: str, namespace: Variables) -> Any:
    """Give the value of a name such as `cases` or `shop.cases`, or None."""
    first, *attributes = word.split(".")
    return reduce(lambda value, name: getattr(value, name, None), attributes, namespace.get(first))


def variable_or_text(word: str, namespace: Variables) -> Any:
    value = None if isinstance(word, Quoted) else variable(word, namespace)
    return str(word) if value is None else value


def share_or_cases(word: str, namespace: Variables) -> Any:
    """Read "0.4" or "40%" as a share, and any other word as a variable or a file."""
    if found := re.fullmatch(r"(\d+\.?\d*|\.\d+)(%?)", word):
        return float(found[1]) / (100 if found[2] else 1)
    return variable_or_text(word, namespace)


def prompt_named(word: str, namespace: Variables) -> Any:
    value = variable_or_text(word, namespace)
    # One bare English word is a mistyped variable, or the start of a prompt that lacks its quotes.
    if value is word and word.isascii():
        raise UsageError(
            f'There is no variable {word}. Put a prompt in quotes: --system "Be brief."'
        )
    return value


def expression(word: str, flag: str, namespace: dict[str, Any]) -> Any:
    try:
        return eval(word, namespace)
    except (NameError, SyntaxError) as error:
        raise UsageError(
            f"--{flag} takes a variable, or a Python expression in quotes. "
            f"In {word}: {error.args[0]}"
        ) from None


def model_named(word: str, namespace: Variables) -> Any:
    """Give the model or the spec in a variable. Any other word is itself a spec."""
    value = variable_or_text(word, namespace)
    # A variable that happens to be called `local` must not hide the embedded model.
    if word == "local" and not isinstance(value, ChatModel):
        return word
    if not isinstance(value, str | ChatModel) and not callable(value):
        raise UsageError(f"The variable {word} is not a model. Make one with chat_model(...).")
    return value


def tools_named(
    names: Iterable[str], registered: Mapping[str, BaseTool], namespace: Variables
) -> list[BaseTool]:
    """Look each name up among the registered tools, then the variables, which may hold lists."""
    found: list[Any] = []
    for name in dict.fromkeys(names):
        value = registered.get(name, variable(name, namespace))
        if value is None:
            raise UsageError(
                f"No tool or variable is named {name}. {did_you_mean(name, registered)}"
            )
        try:
            found += as_tools(value) if isinstance(value, list | tuple) else [as_tool(value)]
        except (TypeError, ValueError) as error:
            raise UsageError(
                f"{name} is not a tool or a list of tools. {str(error)[:200]}"
            ) from None
    return as_tools(list(dict.fromkeys(found)))


def expanded(text: str, namespace: Variables) -> str:
    """Put in the variables named in braces. Other braces, such as JSON's, stay as they are."""

    def value(match: re.Match[str]) -> str:
        if match[1] not in namespace:
            raise UsageError(f"--expand found {match[0]}, but there is no variable {match[1]}.")
        return str(namespace[match[1]])

    return re.sub(r"\{([^\W\d]\w*)\}", value, text)
