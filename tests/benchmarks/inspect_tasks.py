"""The benchmarks' experiment as an inspect_ai task. It imports no other peer, to be fair."""

from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import ToolDef

NAMES = [f"tool_{number}" for number in range(6)]
RIGHT = NAMES[0]


@scorer(metrics=[accuracy()])
def first_call():
    async def score(state, target):
        return Score(value=state.output.message.tool_calls[0].function == target.text)

    return score


def forecast_task(text, queries):
    def defined(name):
        async def forecast(city: str, days: int = 1) -> str: ...

        return ToolDef(forecast, name, text, {"city": "The city's name.", "days": "How far ahead."})

    return Task(
        dataset=[Sample(input=query, target=RIGHT) for query in queries],
        solver=[use_tools(list(map(defined, NAMES))), generate(tool_calls="none")],
        scorer=first_call(),
    )
