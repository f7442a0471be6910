"""`toolkit demo`: the main job in a terminal, on a live model."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from toolkit.core.agent import create_agent
from toolkit.core.model import ChatModel, as_model
from toolkit.core.tools import tool
from toolkit.experiments.compare import compare
from toolkit.experiments.errors import ExperimentError
from toolkit.experiments.sets import case_set


@tool
def count_letter(word: str, letter: str) -> str:
    """Count how often a letter occurs in a word.

    Args:
        word: The word to look in.
        letter: One letter.
    """
    return f"{word!r} has the letter {letter!r} {word.lower().count(letter.lower())} times."


def demo(model: ChatModel | str | None = None) -> None:
    """Show one agent trace and one comparison, and save its plot in the current folder."""
    asked = as_model(model)
    with _live():
        print(f"1. {asked.name} answers a question with a tool.\n", flush=True)
        agent = create_agent(asked, [count_letter])
        for message in agent.invoke('How often does "r" occur in "strawberry"?').trace:
            message.pretty_print()

        hotel = case_set("hotel")
        print(
            f"\n2. Vague against clear descriptions, on {len(hotel.cases)} model-labelled cases.\n"
            "   This set was chosen to show a gap: its tools' names say nothing.\n"
        )
        for each in hotel.tools:
            print(
                f"  {each.name:8} vague: {hotel.vague[each.name]}\n{'':11}clear: {each.description}"
            )
        print(flush=True)
        result = compare(hotel.tools, hotel.variants, hotel.cases, model=asked)
    print(f"\n{result!r}\n", flush=True)
    image = io.BytesIO()
    result.plot().savefig(image, format="png", dpi=150)
    print(f"The plot is in {_save_new(image.getvalue())}")


@contextmanager
def _live() -> Iterator[None]:
    """Switch recordings off: the demo is also the check that the model works on this machine."""
    before = os.environ.get("TOOLKIT_REPLAY")
    os.environ["TOOLKIT_REPLAY"] = "off"
    try:
        yield
    finally:
        del os.environ["TOOLKIT_REPLAY"]
        if before is not None:
            os.environ["TOOLKIT_REPLAY"] = before


def _save_new(image: bytes) -> Path:
    numbers = count(1)
    while True:
        path = Path.cwd() / f"toolkit-demo-{next(numbers)}.png".replace("-1.", ".")
        try:
            with suppress(FileExistsError), path.open("xb") as file:
                file.write(image)
                return path
        except OSError as error:
            raise ExperimentError(
                f"Cannot write {path}: {error.strerror}. Run the demo in another folder."
            ) from None
