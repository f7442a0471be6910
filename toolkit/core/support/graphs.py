"""Lets a model and a `ToolNode` work in a graph whose state holds LangChain's messages."""

import sys
from collections.abc import Mapping
from typing import Any, TypeVar, cast

from toolkit.core.messages import Message

Kind = TypeVar("Kind", bound=Message)


def as_the_graph_wants(message: Kind, given: Any) -> Kind:
    """Give our message as it is, unless a graph is running and `given` has LangChain's."""
    if (config := sys.modules.get("langgraph.config")) is None:
        return message
    messages = given.get("messages") if isinstance(given, Mapping) else given
    first = messages[0] if isinstance(messages, list) and messages else None
    if not isinstance(first, sys.modules["langchain_core.messages"].BaseMessage):
        return message
    try:
        config.get_config()
    except RuntimeError:
        return message
    from toolkit.interop.langchain import their_message

    return cast(Kind, their_message(message))
