from typing import Any

from toolkit.core.agent import Run, create_agent
from toolkit.core.calls import make_call
from toolkit.core.messages import AIMessage
from toolkit.course.exercises import exercise
from toolkit.course.trying import require_equal, stub
from toolkit.models.scripted import ScriptedModel
from toolkit.util.language import tr, translatable


def _run(question: str, result: str, *replies: Any) -> Run:
    tools = [stub("look", lambda: result), stub("count", lambda: "two")]
    return create_agent(ScriptedModel(replies), tools).invoke(question)


@exercise(
    "13.1",
    answer="made_up_numbers",
    hint=translatable(
        "Write one helper that finds the numbers in a text with re.findall, and gives "
        "them as floats. Use it on the answer, and on each message whose role is "
        "'user' or 'tool'."
    ),
)
def made_up_numbers(answer: Any) -> None:
    situations = [
        ("Price of 3 pens?", "1.25", "3 pens at 1.25 each.", []),
        ("Price of 3 pens?", "1.25", "At 1.25 each, 3 pens cost 4.75, or 9 for 7.", [4.75, 9, 7]),
        ("How many?", "120", "There are 12.", [12]),
        ("How much?", "1200.5", "It costs 1,200.50 euros.", []),
    ]
    for question, result, said, expected in situations:
        found = answer(_run(question, result, {"name": "look"}, said))
        situation = tr(
            "For the question {question!r}, the result {result!r} and the answer {said!r}",
            question=question,
            result=result,
            said=said,
        )
        require_equal(found, expected, situation)


@exercise(
    "13.2",
    answer="react_lines",
    hint=translatable(
        "Go through run.messages. A reply with calls gives a Thought, if it has "
        "words, and an Action for each call. A reply with no calls is the Answer."
    ),
)
def react_lines(answer: Any) -> None:
    first = AIMessage("I must look.", tool_calls=[make_call("look", {}, "a")])
    run = _run("Is it wet?", "rain", first, "Yes.")
    lines = ["Thought: I must look.", "Action: look", "Observation: rain", "Answer: Yes."]
    require_equal(answer(run), lines, tr("A reply with words and a call"))
    run = _run("Go.", "sun", [{"name": "look"}, {"name": "count"}], "Done.")
    lines = ["Action: look", "Action: count", "Observation: sun", "Observation: two"]
    require_equal(answer(run), [*lines, "Answer: Done."], tr("A reply with two calls and no words"))
