from collections import Counter
from typing import Any

from toolkit.course.exercises import exercise, require
from toolkit.course.scoring import (
    require_descriptions,
    require_own_words,
    require_score,
    services,
    trials_of,
)
from toolkit.course.trying import require_equal
from toolkit.paths import DATA
from toolkit.util.language import tr, translatable

CAMPUS = {
    "atlas": "Search the library for books, textbooks and journal articles.",
    "iris": "Look up the timetable: when and where classes, lectures and exams are.",
    "nova": "Check tuition fees, bills, payments, refunds and scholarships.",
    "orion": "Get the canteen's menu and hours: food, breakfast, lunch and dinner.",
}
# The lesson shows these, and they are all that it says of the town's services.
TOWN = {
    "cedar": ("Does the 7 still go past the stadium?", "Is my pass valid on the ferry?"),
    "maple": ("When do they pick up the green bags?", "Where can I leave a broken fridge?"),
    "willow": ("I have had a cough for a week.", "Who can renew my prescription?"),
}


@exercise(
    "7.1",
    answer="read_difference",
    hint=translatable("Only an interval that lies wholly on one side of 0 settles the question."),
)
def read_difference(answer: Any) -> None:
    readings = {
        "better": [(0.12, 0.55), (0.01, 0.03)],
        "worse": [(-0.4, -0.05)],
        "cannot tell": [(-0.02, 0.6), (-0.3, 0.1), (0.0, 0.2), (-0.2, 0.0)],
    }
    for reading, intervals in readings.items():
        for low, high in intervals:
            require_equal(
                answer(low, high), reading, tr("From {low} to {high}", low=low, high=high)
            )


@exercise(
    "7.2",
    answer="extra_cases",
    hint=translatable(
        "Think of what a student would type on a phone, not knowing the services' names."
    ),
)
def extra_cases(answer: Any) -> str:
    from toolkit.experiments.compare import evaluate

    is_pairs = isinstance(answer, list) and all(
        isinstance(case, tuple | list) and len(case) == 2 and isinstance(case[0], str)
        for case in answer
    )
    require(is_pairs, tr('Give a list of pairs, such as ("What is for lunch today?", "orion").'))
    require(len(answer) <= 40, tr("Give 40 cases at most."))
    _require_new_cases(answer)
    counts = Counter(expected for _, expected in answer)
    for name in (*CAMPUS, None):
        require(
            counts[name] >= 2,
            tr("Two cases should expect {name}, and {number} do.", name=name, number=counts[name]),
        )
    # Hard cases are welcome. This only tells real questions from strings of words.
    for_tools = [case for case in answer if case[1]]
    trials = trials_of(evaluate(services(CAMPUS), for_tools, orders=1))
    right, total, needed = trials.correct.sum(), len(trials), (len(trials) + 1) // 2
    require(
        right >= needed,
        tr(
            "With the clear descriptions, the model agrees with only {right} of {total} "
            "labels, and you need {needed}. Write real questions, each plainly on its own "
            "service's subject.",
            right=right,
            total=total,
            needed=needed,
        ),
    )
    return tr(
        "With the clear descriptions, the model agrees with {right} of {total} labels.",
        right=right,
        total=total,
    )


def _require_new_cases(cases: list[tuple[str, Any]]) -> None:
    from toolkit.experiments.cases import load_cases
    from toolkit.experiments.quoting import likeness, repeats, words_of

    seen = [set(words_of(each)) for each in load_cases(DATA / "course" / "campus.csv")["query"]]
    for query, expected in cases:
        words = set(words_of(query))
        require(
            expected in (*CAMPUS, None),
            tr("{expected!r} is not a tool. For no tool, put None.", expected=expected),
        )
        require(
            sum(len(word.encode()) > 1 for word in words) >= (3 if expected else 1),
            tr("{query!r} is too short. Write what a student would really ask.", query=query),
        )
        require(words.isdisjoint(CAMPUS), tr("{query!r} gives away a tool's name.", query=query))
        require(
            not any(repeats(query, each, 4) for each in CAMPUS.values()),
            tr("{query!r} quotes a description, which students never see.", query=query),
        )
        is_new = all(likeness(words, each) < 0.75 for each in seen)
        require(is_new, tr("{query!r} is not new. A repeat adds no evidence.", query=query))
        seen.append(words)


@exercise(
    "7.3",
    answer="town_descriptions",
    hint=translatable(
        "The hidden questions are on other things of the same kind. Name the whole "
        "subject, and several of its parts."
    ),
)
def town_descriptions(answer: Any) -> str:
    require_descriptions(answer, *TOWN)
    for name, queries in TOWN.items():
        require_own_words(name, answer[name], queries)
    tools = services({name: f"Searches the {name.title()} system." for name in TOWN})
    return require_score(tools, answer, "town.csv", needed=10)
