import copy
from typing import Any

from toolkit.course.exercises import exercise, require
from toolkit.course.trying import require_equal, stub
from toolkit.models.scripted import ScriptedModel
from toolkit.util.language import tr, translatable


@exercise(
    "12.1",
    answer="to_chat_definition",
    hint=translatable(
        "Print any tool's .schema to see the target. MCP's inputSchema becomes parameters."
    ),
)
def to_chat_definition(answer: Any) -> None:
    schema = {"type": "object", "properties": {"host": {"type": "string"}}}
    bare = {"name": "ping", "inputSchema": schema}
    full = {**bare, "description": "Ping a host.", "annotations": {"readOnlyHint": True}}
    for definition, description in [(full, "Ping a host."), (bare, "")]:
        given = copy.deepcopy(definition)
        function = {"name": "ping", "description": description, "parameters": schema}
        require_equal(
            answer(given),
            {"type": "function", "function": function},
            tr("For {definition}", definition=definition),
        )
        require(given == definition, tr("The definition that was passed in has been changed."))


@exercise(
    "12.2",
    answer="build_graph",
    hint=translatable(
        'Start from the lesson\'s graph. Replace the edge from "tools" to "model" by one to END.'
    ),
)
def build_graph(answer: Any) -> None:
    tools = [stub("look", lambda: "rain")]
    situations = [
        (tr("When the model calls a tool"), {"name": "look"}, ["Hi.", "", "rain"]),
        (tr("When the model just answers"), "Hello.", ["Hi.", "Hello."]),
    ]
    for situation, reply, contents in situations:
        model = ScriptedModel([reply, "A second reply."])
        graph = answer(model, tools)
        require(hasattr(graph, "invoke"), tr("Give the compiled graph: builder.compile()."))
        messages = graph.invoke({"messages": [("user", "Hi.")]})["messages"]
        require_equal(
            [each.content for each in messages],
            contents,
            tr("{situation}, the messages", situation=situation),
        )
        require(model.requests[0].tools, tr("The model was not told about the tools."))
