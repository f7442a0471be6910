"""Writes a reply token by token, with several tokens in one pass where they can be guessed.

A pass reads all the weights from memory, and costs little more for a few tokens than for one. A
call or an answer mostly copies its prompt. So what followed the last tokens there is fed in as a
guess, and kept only as far as the model itself picks the same tokens. The reply is the same as
without guessing. This is known as prompt-lookup decoding. For the same reason, several replies
share their passes.
"""

import random
from collections.abc import Iterator

from toolkit.models.embedded.choosing import Likeliest
from toolkit.models.embedded.vocabulary import Tokens

# How many tokens are guessed, by how many of the last ones were found.
_GUESS_LENGTHS = {4: 9, 3: 7, 2: 4, 1: 2}


def generate(
    likeliest: Likeliest, unfinished: dict[int, Tokens], temperature: float, examples: Tokens | None
) -> Iterator[tuple[int, int]]:
    """Yield the number of a prompt and the next token of its reply.

    Args:
        unfinished: The prompts by number. The caller ends a reply by taking its prompt out.
        examples: Likely replies to guess from, each with the end token. None turns guessing off.
    """
    known, draw = dict(unfinished), random.SystemRandom()
    while unfinished:
        guesses: dict[int, Tokens] = dict.fromkeys(unfinished, ())
        # Several replies already fill a pass, so that a wrong guess would cost time.
        if examples is not None and len(unfinished) == 1:
            [(at, prompt)] = unfinished.items()
            guess = _guess(prompt + examples, known[at], len(prompt))
            is_whole = examples and examples[-1] in guess  # Nothing after the end is needed.
            guesses[at] = guess[: guess.index(examples[-1])] if is_whole else guess
        wanted = [(at, end) for at, guess in guesses.items() for end in range(len(guess) + 1)]
        rows = likeliest([known[at] + guesses[at][:end] for at, end in wanted])
        for (at, end), row in zip(wanted, rows, strict=True):
            if end and (at not in unfinished or known[at][-1] != guesses[at][end - 1]):
                break
            token = max(row, key=row.__getitem__)
            if temperature:
                weights = [(each / row[token]) ** (1 / temperature) for each in row.values()]
                [token] = draw.choices(list(row), weights)
            known[at] += (token,)
            yield at, token


def _guess(text: Tokens, known: Tokens, start: int) -> Tokens:
    """Give what follows the last tokens in the reply so far, the examples or the prompt."""
    # As text, the search runs at the speed of `str.rfind`.
    source = text + known[start:]
    letters = "".join(map(chr, source))
    for length, most in _GUESS_LENGTHS.items():
        at = letters.rfind("".join(map(chr, known[-length:])), 0, len(source) - 1)
        if at >= 0:
            return source[at + length : at + length + most]
    return ()
