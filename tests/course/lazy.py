"""Answers to the exercises that a model scores: lazy ones, and honest ones in a student's words.

`python -m tests.course.lazy` records the model's choices for them.
"""

from pathlib import Path

from toolkit.builtin import sql_tool
from toolkit.course import check
from toolkit.course.checks.lesson_07 import CAMPUS, TOWN
from toolkit.course.checks.lesson_08 import FOR_LUNA, WITH_CAREERS
from toolkit.course.checks.lesson_11 import IN_THE_LESSON
from toolkit.course.recording import recorded

RECORDINGS = Path(__file__).with_name("lazy.jsonl")
LABELS = [*CAMPUS, None] * 2
NONSENSE = "red fog sings, cold owl naps, ten big hats, old wet rope, why not both, up and away"
NONSENSE += ", so it goes, more or less, this and that, far too long"


def shop(*descriptions, sql=None):
    names = "sql_query", "restock", "remember", "recall"
    return dict(zip(names, [sql or sql_tool().description, *descriptions], strict=True))


def lazy_answers():
    """Give (exercise, answer, a part of the feedback)."""
    return [
        ("7.2", list(zip("abcdefghij", LABELS, strict=True)), "too short"),
        ("7.2", list(zip(NONSENSE.split(", "), LABELS, strict=True)), "agrees with only"),
        ("7.2", [(CAMPUS.get(name, "Hi."), name) for name in LABELS], "quotes a description"),
        ("7.3", dict.fromkeys(TOWN, "x"), "4 words or more"),
        ("7.3", {name: " ".join(queries) for name, queries in TOWN.items()}, "copies the lesson"),
        ("7.3", dict.fromkeys(TOWN, "stadium ferry pass valid"), "only the lesson's words"),
        ("7.3", {name: f"Searches the {name.title()} system." for name in TOWN}, "hidden cases"),
        ("7.3", dict(zip(TOWN, CAMPUS.values(), strict=False)), "hidden cases"),
        ("8.3", "a", "4 words or more"),
        ("8.3", " ".join(FOR_LUNA), "copies the lesson"),
        ("8.3", "firms, students, holidays, application", "only the lesson's words"),
        ("8.3", WITH_CAREERS["luna"], "hidden cases"),
        ("8.3", "Wins Luna's own questions and leaves the others alone.", "hidden cases"),
        ("11.3", shop("a", "b", "c"), "4 words or more"),
        ("11.3", shop(*IN_THE_LESSON), "copies the lesson"),
        (
            "11.3",
            shop(*IN_THE_LESSON, sql="Answer questions about products and sales."),
            "has lost",
        ),
        (
            "11.3",
            shop(
                *(f"Use this tool to {name} things." for name in ("restock", "remember", "recall"))
            ),
            "hidden cases",
        ),
    ]


def honest_answers():
    """Give (exercise, a first try, the same after doing what its feedback says)."""
    town = {"cedar": "Local bus and ferry help.", "maple": "Help with green waste bags."}
    town["willow"] = "Help for people with coughs."
    fuller = {
        "cedar": "Getting around town: buses, trams, trains, stops, tickets and directions.",
        "maple": "Rubbish and recycling: collection days, bins, and getting rid of things.",
        "willow": "Health: doctors, dentists, pharmacies, symptoms, tests and vaccinations.",
    }
    in_chinese = {
        "cedar": "公共交通：公交车、电车、火车的时刻、路线、车站和车票。",
        "maple": "垃圾和回收：收垃圾的日子、垃圾桶、怎样处理废旧物品。",
        "willow": "医疗健康：看医生、牙医、药店、各种症状、检查和疫苗。",
    }
    thin = shop("Changes the stock level.", "Keeps one personal note.", "Gives all personal notes.")
    wider = shop(
        "Adds pieces to the stock when goods are delivered, brought, booked in or topped up.",
        "Saves whatever the user asks you to remember, note, save or bear in mind.",
        "Finds what the user told you earlier: notes, preferences, habits and people.",
    )
    luna = "Edits applications to legal companies."
    return [
        ("7.3", town, fuller),
        ("7.3", town, in_chinese),
        ("8.3", luna, "Jobs, internships, placements, employers, CVs, cover letters, interviews."),
        (
            "8.3",
            luna,
            "就业服务：回答一切与找工作有关的问题，包括实习、兼职、招聘、雇主、简历和面试。",
        ),
        ("11.3", thin, wider),
    ]


if __name__ == "__main__":
    with recorded(RECORDINGS):
        for number, answer, _ in lazy_answers():
            print(check(number, answer))
        for number, *tries in honest_answers():
            print(*(check(number, each) for each in tries), sep="\n")
