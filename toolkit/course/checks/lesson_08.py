from typing import Any

from toolkit.course.exercises import exercise
from toolkit.course.scoring import require_own_words, require_score, services
from toolkit.course.trying import require_equal
from toolkit.util.language import tr, translatable

WITH_CAREERS = {
    "atlas": "Search the library for books, textbooks and journal articles.",
    "iris": "Look up the timetable: when and where classes, lectures and exams are.",
    "nova": "Check tuition fees, bills, payments, refunds and scholarships.",
    "orion": "Get the canteen's menu and hours: food, breakfast, lunch and dinner.",
    "luna": "Answer any student question: jobs, and also books, articles, class times, exam rooms, "
    "fees, payments, refunds, menus and meals.",
}
# The lesson shows these, and they are all that it says of Luna.
FOR_LUNA = (
    "Which firms take on students over the holidays?",
    "Could you tidy up my application to a law firm?",
    "They want to meet me on Friday. What will they ask?",
)


@exercise(
    "8.1",
    answer="first_place_share",
    hint=translatable(
        "Drop the rows where chosen is missing. In the rest, compare chosen with offered.str[0]."
    ),
)
def first_place_share(answer: Any) -> None:
    import pandas as pd

    offered = [("a", "b"), ("b", "a"), ("b", "a"), ("b", "a"), ("a", "b")]
    trials = pd.DataFrame({"offered": offered, "chosen": ["a", "b", "b", "a", None]})
    situation = tr("Five trials, of which four are calls and three of those go to the first tool")
    require_equal(round(float(answer(trials)), 6), 0.75, situation)
    require_equal(round(float(answer(trials.iloc[2:4])), 6), 0.5, tr("One of two calls goes first"))


@exercise(
    "8.2",
    answer="harmed_tools",
    hint=translatable(
        'trials.pivot_table(index="expected", columns="variant", values="correct") '
        "gives the accuracy for each tool and variant."
    ),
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
    situation = tr("When a and c get worse, b gets better and d stays level")
    require_equal(list(answer(trials, "old", "new")), ["a", "c"], situation)
    require_equal(
        list(answer(trials, "new", "old")), ["b"], tr("The same trials, the other way round")
    )


@exercise(
    "8.3",
    answer="luna_description",
    hint=translatable(
        "Which office gets such questions? Name all that it deals with, but none of "
        "the subjects that belong to the other services."
    ),
)
def luna_description(answer: Any) -> str:
    require_own_words("luna", answer, FOR_LUNA)
    tools = services(WITH_CAREERS)
    return require_score(tools, {"luna": answer}, "campus_with_careers.csv", needed=40)
