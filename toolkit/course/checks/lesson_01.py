from typing import Any

from toolkit.course.exercises import exercise
from toolkit.course.trying import described_tool, require_result
from toolkit.util.language import translatable


@exercise(
    "1.1",
    answer="count_letter",
    hint=translatable(
        "The docstring is the description. For the body, look at str.lower and str.count."
    ),
)
def count_letter(answer: Any) -> None:
    tool = described_tool(answer, "word", "letter")
    for word, letter, count in [("strawberry", "r", 3), ("Alaska", "a", 3), ("kiwi", "I", 2)]:
        require_result(tool, {"word": word, "letter": letter}, count)
    require_result(tool, {"word": "plum", "letter": "x"}, 0)
