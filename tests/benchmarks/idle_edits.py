"""Asks the real model about 40 edits that change no meaning. docs/method.md has the figures.

    python -m tests.benchmarks.idle_edits

The odd-numbered edits set the margin. The even-numbered ones test the rule, each in a comparison of
its own, so that no correction for several variants helps it. The edits are model-written.
"""

import re

import pandas as pd

from toolkit import case_set, compare, sample_cases

CASES = 40
# A pattern and what replaces it, in every clear description of the set.
EDITS = {
    "shop": [
        (r"\.$", ""),
        (r"\.$", "!"),
        (r"^Tell", "Say"),
        (r"^Show", "Display"),
        ("bought and paid", "paid and bought"),
        ("refund or exchange", "exchange or refund"),
        ("past order", "previous order"),
        ("parcel", "package"),
        ("has not shipped yet", "has not yet shipped"),
        (r"^(\w+)", r"\1s"),
        ("a need or a budget", "a budget or a need"),
        ("arrived, for", "arrived for"),
        (r"^\w", lambda found: found[0].lower()),
        ("that", "which"),
    ],
    "office": [
        (r"\.$", "..."),
        (r"\.$", ""),
        (r"^Find", "Locate"),
        ("emails", "e-mails"),
        ("sent or received", "received or sent"),
        ("documents, slides and spreadsheets", "spreadsheets, documents and slides"),
        (r"^(\w+)", r"\1s"),
        ("colleague", "coworker"),
        ("phone number or desk", "desk or phone number"),
        (r"task\. Invites", "task; invites"),
        ("nobody", "no one"),
        ("with other people in the calendar", "in the calendar with other people"),
        (r"(, [\w ]+) (and|or) ", r"\1, \2 "),
    ],
    "campus_zh": [
        ("。", ""),
        ("。", "."),
        ("^查", "查询"),
        ("和", "与"),
        ("、", "，"),
        ("时间、地点", "地点、时间"),
        ("老师", "教师"),
        ("分数和绩点", "绩点和分数"),
        ("^找", "寻找"),
        ("教室或自习室", "自习室或教室"),
        ("^查", "查看"),
        ("余额和消费", "消费和余额"),
        ("或", "或者"),
    ],
}


def comparisons():
    for name, edits in EDITS.items():
        each = case_set(name)
        cases = sample_cases(each.cases, CASES)
        for pattern, new in edits:
            edited = {tool.name: re.sub(pattern, new, tool.description) for tool in each.tools}
            assert list(edited.values()) != [tool.description for tool in each.tools]
            variants = {"clear": {}, "edited": edited}
            yield name, pattern, compare(each.tools, variants, cases, orders=1, progress=False)


def main():
    rows = [
        {"set": name, "edit": pattern, **result.summary.iloc[1], "named": len(result.collapses)}
        for name, pattern, result in comparisons()
    ]
    table = pd.DataFrame(rows)[["set", "edit", "diff", "chance_diff", "named", "decision"]]
    for title, half in [("Setting the margin", table[::2]), ("Testing", table[1::2])]:
        print(f"{title}\n{half.round(3).to_string()}")
        print(f"The largest gap in chance: {half['chance_diff'].abs().max():.3f}\n")


if __name__ == "__main__":
    main()
