from typing import Any

from toolkit.course.exercises import exercise, require
from toolkit.course.trying import require_equal, require_score, services

WITH_CAREERS = {
    "atlas": "Search the library for books, textbooks and journal articles.",
    "iris": "Look up the timetable: when and where classes, lectures and exams are.",
    "nova": "Check tuition fees, bills, payments, refunds and scholarships.",
    "orion": "Get the canteen's menu and hours: food, breakfast, lunch and dinner.",
    "luna": "Answer any student question: jobs, and also books, articles, class times, exam rooms, "
    "fees, payments, refunds, menus and meals.",
}


@exercise(
    "8.1",
    answer="first_place_share",
    hint="Drop the rows where chosen is missing. In the rest, compare chosen with offered.str[0].",
    solution="""
    def first_place_share(trials):
        calls = trials.dropna(subset="chosen")
        return (calls.chosen == calls.offered.str[0]).mean()
    """,
)
def first_place_share(answer: Any) -> None:
    import pandas as pd

    offered = [("a", "b"), ("b", "a"), ("b", "a"), ("b", "a"), ("a", "b")]
    trials = pd.DataFrame({"offered": offered, "chosen": ["a", "b", "b", "a", None]})
    situation = "Five trials, of which four are calls and three of those go to the first tool"
    require_equal(round(float(answer(trials)), 6), 0.75, situation)
    require_equal(round(float(answer(trials.iloc[2:4])), 6), 0.5, "One of two calls goes first")


@exercise(
    "8.2",
    answer="harmed_tools",
    hint='trials.pivot_table(index="expected", columns="variant", values="correct") gives the '
    "accuracy for each tool and variant.",
    solution="""
    def harmed_tools(trials, before, after):
        accuracy = trials.pivot_table(index="expected", columns="variant", values="correct")
        return sorted(accuracy.index[accuracy[after] < accuracy[before]])
    """,
)
def harmed_tools(answer: Any) -> None:
    import pandas as pd

    expected = ["c", "c", "b", "b", "a", "a", "d", "d", None]
    marks = {"old": "110011101", "new": "101100010"}
    rows = [
        (variant, tool, mark == "1")
        for variant, row in marks.items()
        for tool, mark in zip(expected, row, strict=True)
    ]
    trials = pd.DataFrame(rows, columns=["variant", "expected", "correct"])
    situation = "When a and c get worse, b gets better and d stays level"
    require_equal(list(answer(trials, "old", "new")), ["a", "c"], situation)
    require_equal(list(answer(trials, "new", "old")), ["b"], "The same trials, the other way round")


@exercise(
    "8.3",
    answer="luna_description",
    hint="Name only what is Luna's own. Leave out words such as 'any', and the subjects "
    "that belong to the other services.",
    solution="""
    luna_description = "Careers office: jobs, internships, employers, CVs and interviews."
    """,
)
def luna_description(answer: Any) -> str:
    require(isinstance(answer, str), "Give the description as text.")
    tools = services(WITH_CAREERS)
    return require_score(tools, {"luna": answer}, "campus_with_careers.csv", needed=24)
