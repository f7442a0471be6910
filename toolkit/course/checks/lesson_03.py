from typing import Any

from toolkit.core.calls import make_call
from toolkit.core.messages import AIMessage, HumanMessage, ToolMessage
from toolkit.core.model import Request
from toolkit.course.exercises import described_error, exercise, require
from toolkit.course.trying import require_equal, stub
from toolkit.models.scripted import ScriptedModel
from toolkit.util.language import tr, translatable


def _divide(a: float, b: float) -> float:
    return a / b


@exercise(
    "3.1",
    answer="answer_call",
    hint=translatable(
        'Find the tool by call["name"], and put both the look-up and '
        'tool.invoke(call["args"]) inside try. Every path ends in a ToolMessage with '
        'tool_call_id=call["id"].'
    ),
)
def answer_call(answer: Any) -> None:
    tools = [stub("other"), stub("divide", _divide)]
    situations = [
        (tr("a good call"), "divide", {"a": 7, "b": 2}, "success"),
        (tr("a tool that raises"), "divide", {"a": 7, "b": 0}, "error"),
        (tr("a missing argument"), "divide", {"a": 7}, "error"),
        (tr("an unknown tool"), "halve", {"a": 7}, "error"),
    ]
    for number, (situation, name, arguments, status) in enumerate(situations):
        try:
            message = answer(make_call(name, arguments, f"id_{number}"), tools)
            outcome = repr(message)
        except Exception as error:
            message, outcome = None, described_error(error)
        is_message = isinstance(message, ToolMessage)
        require(
            is_message,
            tr(
                "For {situation}, give a ToolMessage. The outcome was {message}",
                situation=situation,
                message=outcome,
            ),
        )
        require_equal(
            message.tool_call_id,
            f"id_{number}",
            tr("The tool_call_id for {situation}", situation=situation),
        )
        require_equal(message.status, status, tr("The status for {situation}", situation=situation))
        require(
            message.content,
            tr("For {situation}, the content tells the model nothing.", situation=situation),
        )
        if status == "success":
            require_equal(message.content, "3.5", tr("The content for 7 divided by 2, as text"))


@exercise(
    "3.2",
    answer="run_loop",
    hint=translatable(
        "Bind the tools once. Then, in `for step in range(max_steps)`: invoke, append "
        "the reply, return if it has no calls, and append one result for each call."
    ),
)
def run_loop(answer: Any) -> None:
    tools = [stub("divide", _divide)]
    calls = [{"name": "divide", "args": {"a": a, "b": 2}} for a in (1, 3, 5)]
    script = iter([calls[:2], calls[2], "Done."])

    def three_steps(request: Request) -> Any:
        require(request.tools, tr("The model was not told about the tools. Use bind_tools."))
        # A model repairs its history, so what is missing from it has to be seen here.
        replies = sum(each.role == "assistant" for each in request.messages)
        require(
            replies == len(model.requests) - 1,
            tr("A request lacks the model's earlier reply. Append each reply, before its results."),
        )
        reply = next(script, None)
        require(reply, tr("The model gave its answer, and your loop asked it again."))
        return reply

    model = ScriptedModel(three_steps)
    require_equal(answer(model, tools, "Halve them.", 5), "Done.", tr("After two rounds of calls"))
    seen = model.requests[-1].messages
    require_equal(
        [(each.role, each.content) for each in seen if each.role != "assistant"],
        [("user", "Halve them."), ("tool", "0.5"), ("tool", "1.5"), ("tool", "2.5")],
        tr("The last request needs the question, and a result for each call. Those messages"),
    )

    def never_done(request: Request) -> Any:
        require(
            len(endless.requests) <= 4, tr("With max_steps=4, the model was asked a fifth time.")
        )
        return calls[0]

    endless = ScriptedModel(never_done)
    require_equal(answer(endless, tools, "Go on.", 4), None, tr("When the steps run out"))
    require_equal(len(endless.requests), 4, tr("Requests with max_steps=4"))


@exercise(
    "3.3",
    answer="unanswered_ids",
    hint=translatable(
        "Collect the tool_call_id of each ToolMessage. Then go through each AIMessage's calls."
    ),
)
def unanswered_ids(answer: Any) -> None:
    def reply(*ids: str) -> AIMessage:
        return AIMessage(tool_calls=[make_call("divide", {}, id) for id in ids])

    question, result = HumanMessage("Go."), ToolMessage("1", tool_call_id="b")
    situations = [
        (tr("No calls"), [question, AIMessage("Hello.")], []),
        (tr("One call, answered"), [question, reply("b"), result], []),
        (
            tr("Calls c, b and a, with only b answered"),
            [question, reply("c", "b", "a"), result],
            ["c", "a"],
        ),
        (tr("An early call that was skipped"), [question, reply("a"), reply("b"), result], ["a"]),
    ]
    for situation, messages, ids in situations:
        require_equal(answer(messages), ids, situation)
