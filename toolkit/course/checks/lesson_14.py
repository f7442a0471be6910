from typing import Any

from toolkit.core.model import Request
from toolkit.course.exercises import exercise, require
from toolkit.course.scoring import services
from toolkit.course.trying import require_equal
from toolkit.models.scripted import ScriptedModel
from toolkit.util.language import tr, translatable


def _result(before: dict[str, int], after: dict[str, int]) -> Any:
    """Stage a comparison in which each tool gets so many of its ten cases."""
    from toolkit.experiments.compare import compare

    def reply(request: Request) -> Any:
        name, number = request.messages[-1].content.split()
        is_new = request.tools[0]["function"]["description"] == "new"
        return {"name": name} if int(number) < (after if is_new else before)[name] else "No."

    cases = [(f"{name} {number}", name) for name in before for number in range(10)]
    variants = {"current": {}, "improved": dict.fromkeys(before, "new")}
    tools = services(dict.fromkeys(before, "old"))
    return compare(tools, variants, cases, model=ScriptedModel(reply), progress=False)


@exercise(
    "14.1",
    answer="tools_to_ship",
    hint=translatable(
        'result.summary["decision"] has a word for each variant, and result.collapses '
        "has a row for each tool that fell."
    ),
)
def tools_to_ship(answer: Any) -> None:
    before = {"a": 1, "b": 1, "c": 1, "d": 4}
    situations = [
        (tr("When the edit is better"), {"a": 9, "b": 9, "c": 9, "d": 9}, "new"),
        (tr("When it scores higher, but the decision is unsure"), {**before, "a": 3}, "old"),
        (tr("When it is worse"), {"a": 0, "b": 0, "c": 0, "d": 0}, "old"),
    ]
    results = [(text, _result(before, after), kept) for text, after, kept in situations]
    fallen = _result({**before, "d": 8}, {"a": 10, "b": 10, "c": 10, "d": 2})
    results.append((tr("When it is better in all, but one tool collapses"), fallen, "old"))
    for situation, result, kept in results:
        tools = answer(result)
        require(isinstance(tools, list), tr("Give a list of tools. It is: {tools!r}", tools=tools))
        descriptions = [tool.description for tool in tools]
        require_equal(
            descriptions, [kept] * 4, tr("{situation}, the descriptions", situation=situation)
        )
