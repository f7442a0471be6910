import threading
from typing import Any

from toolkit.core.calls import make_call
from toolkit.core.messages import AIMessage, HumanMessage, Message, ToolMessage
from toolkit.course.exercises import exercise, require
from toolkit.course.trying import attempted, called, described_tool, require_equal
from toolkit.util.errors import ToolException
from toolkit.util.language import tr, translatable


@exercise(
    "5.1",
    answer="next_train",
    hint=translatable(
        "Raise ToolException, so that the status is 'error', and list the known places in it."
    ),
)
def next_train(answer: Any) -> None:
    tool = described_tool(answer, "destination")
    for place, time in [("Lyon", "09:15"), ("geneva", "10:40")]:
        result = called(tool, {"destination": place}).content
        require(
            time in result,
            tr(
                "The result for {place!r} should hold {time}. It is: {result}",
                place=place,
                time=time,
                result=result,
            ),
        )
    failed = attempted(tool, {"destination": "Oslo"})
    require(
        failed.status == "error", tr("Oslo counts as a success. Raise an error, do not return one.")
    )
    require(
        all(word in failed.content.casefold() for word in ("oslo", "lyon", "geneva")),
        tr(
            "The error should say what was asked, and all that would work. It is: {content}",
            content=failed.content,
        ),
    )


@exercise(
    "5.2",
    answer="explain_failure",
    hint=translatable(
        "isinstance(error, ToolException) tells the two kinds apart. Return text in both cases."
    ),
)
def explain_failure(answer: Any) -> None:
    meant = answer(ToolException("Give the date as 2031-05-17."), "book")
    require(
        "2031-05-17" in str(meant),
        tr("A ToolException's text should reach the model: {meant!r}", meant=meant),
    )
    for error in (OSError("no route to vault-7"), ValueError("bad row in vault-7")):
        text = answer(error, "book")
        require(
            isinstance(text, str) and "book" in text,
            tr("Name the tool that failed: {text!r}", text=text),
        )
        require(
            "vault-7" not in text,
            tr("The model learns an internal detail from: {text!r}", text=text),
        )


@exercise(
    "5.3",
    answer="make_guarded",
    hint=translatable(
        "tool(function, ...) takes the same keywords as the decorator. Two of them are needed."
    ),
)
def make_guarded(answer: Any) -> None:
    asked, release = [], threading.Event()

    def look_up(word: str) -> str:
        """Look up a word."""
        asked.append(word)
        if word == "slow":
            release.wait(3)
        return word.upper()

    tool = described_tool(answer(look_up), "word")
    results = [called(tool, {"word": word}).content for word in ("a", "b", "a")]
    require_equal(results, ["A", "B", "A"], tr("The results for a, b and a"))
    require_equal(asked, ["a", "b"], tr("What the function was asked, when a, b and a were called"))
    slow = called(tool, {"word": "slow"})
    release.set()
    require(slow.status == "error", tr("A call that took 3 seconds was not given up."))
    require_equal(tool.timeout, 0.5, tr("The seconds after which it gives up"))
    require_equal(tool.cache, 60, tr("The seconds for which it reuses a result"))


@exercise(
    "5.4",
    answer="is_going_round",
    hint=translatable(
        "Take the last two AIMessages. Compare each call's name and args, but not its "
        "id, which is new each time."
    ),
)
def is_going_round(answer: Any) -> None:
    def history(*pages: int) -> list[Message]:
        messages: list[Message] = [HumanMessage("Read it.")]
        for number, page in enumerate(pages, 1):
            messages.append(AIMessage(tool_calls=[make_call("read", {"page": page}, number)]))
            messages.append(ToolMessage("text", tool_call_id=str(number)))
        return messages

    chat = [HumanMessage("Hi."), AIMessage("Hello."), HumanMessage("Hi."), AIMessage("Hello.")]
    situations = [
        (tr("The same call twice, under two ids"), history(1, 2, 2), True),
        (tr("The same tool with other arguments"), history(1, 2), False),
        (tr("A repeat that the model has left behind"), history(1, 1, 2), False),
        (tr("Only one reply so far"), history(1), False),
        (tr("Two replies with no calls"), chat, False),
    ]
    for situation, messages, expected in situations:
        require_equal(bool(answer(messages)), expected, situation)
