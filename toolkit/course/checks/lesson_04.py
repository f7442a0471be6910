import time
from collections.abc import Iterator
from typing import Any

from toolkit.core.agent import create_agent
from toolkit.core.calls import make_call
from toolkit.core.executor import ToolNode
from toolkit.core.messages import AIMessage
from toolkit.course.exercises import exercise, require
from toolkit.course.trying import called, described_tool, require_equal, require_no_crash, stub
from toolkit.models.scripted import ScriptedModel
from toolkit.util.language import tr, translatable


class SlowAccount:
    def __init__(self) -> None:
        self.balance = 100

    def read(self) -> int:
        balance = self.balance
        time.sleep(0.05)  # long enough for a parallel call to read the same balance
        return balance

    def write(self, balance: int) -> None:
        self.balance = balance


@exercise(
    "4.1",
    answer="make_withdraw",
    hint=translatable(
        "Reading and writing must not be interleaved. One keyword of @tool sees to "
        "that, and so does a threading.Lock made outside the tool's body."
    ),
)
def make_withdraw(answer: Any) -> None:
    account = SlowAccount()
    tool = described_tool(answer(account), "amount")
    called(tool, {"amount": 10})
    require_equal(account.balance, 90, tr("The balance after taking 10 from 100"))
    calls = [make_call(tool.name, {"amount": amount}, amount) for amount in (5, 15, 30)]
    results = ToolNode([tool]).invoke([AIMessage(tool_calls=calls)])["messages"]
    for call, result in zip(calls, results, strict=True):
        require_no_crash(result, call["args"])
    require_equal(account.balance, 40, tr("The balance after one reply takes 5, 15 and 30 from 90"))


@exercise(
    "4.2",
    answer="answer_pieces",
    hint=translatable(
        'Loop over agent.stream(question, stream_mode="messages"). Each item is a '
        'pair, and details["langgraph_node"] says who wrote the piece. Use yield.'
    ),
)
def answer_pieces(answer: Any) -> None:
    model = ScriptedModel([{"name": "look", "args": {}}, "It is raining."])
    pieces = answer(create_agent(model, [stub("look", lambda: "RAW")]), "How is it outside?")
    require(
        isinstance(pieces, Iterator) and not model.requests,
        tr("The caller had to wait for the whole run. Yield each piece as it comes."),
    )
    found = list(pieces)
    require(
        "RAW" not in found, tr("A tool's raw result is among the pieces. Keep only the model's.")
    )
    require_equal(found, ["It", " is", " raining."], tr("The pieces of text, with no empty ones"))


@exercise(
    "4.3",
    answer="proofread",
    hint=translatable(
        "Add a parameter of type ToolRuntime, and call its stream_writer once for each page."
    ),
)
def proofread(answer: Any) -> None:
    message = called(described_tool(answer, "pages"), {"pages": 2})
    require_equal(message.content, "No mistakes.", tr("The result for the model"))
    require_equal(message.progress, ["page 1 of 2", "page 2 of 2"], tr("The progress for the user"))


@exercise(
    "4.4",
    answer="locker_code",
    hint=translatable(
        "Give @tool the keyword return_direct. The format {number:03d} pads with zeros."
    ),
)
def locker_code(answer: Any) -> None:
    tool = described_tool(answer, "locker")
    called(tool, {"locker": 7})
    model = ScriptedModel([{"name": tool.name, "args": {"locker": 7}}, "Your code is LK-7."])
    run = create_agent(model, [tool]).invoke("Open locker 7.")
    require_equal(run.messages[2].content, "LK-007-X", tr("The result for locker 7"))
    require(len(model.requests) == 1, tr("The model was asked again, and it miscopied the code."))
