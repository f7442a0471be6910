"""Advice on a tool's definition, from the mistakes that most often mislead a model.

These are rules of thumb. Only an experiment says whether a change helps.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from toolkit.core.tools import BaseTool
from toolkit.util.language import sentences_joined, tr
from toolkit.util.text import is_unspaced, split_words

_FILLER = frozenset(
    split_words("a an and by for from get in is it its of on or the this to use with")
)
_SECRET = re.compile(
    r"api_?key|secret|passw(or)?d|credential|(access|private)_?key|^(pwd|token)$"
    r"|(access|auth|api|bearer|refresh|session)_?token|密码|密钥|秘钥|令牌|口令",
    re.IGNORECASE,
)
_EXAMPLE = re.compile(r"such as|e\.g\.|example|\blike\b|例如|比如|如|等", re.IGNORECASE)
_OR = r"\s*(?:[/|、]|,? or |或者?|还是)\s*"
_CHOICES = re.compile(
    r"\b(?:one of|either)\b|可选值|取值为|之一"
    rf"|[\"'`”」](?:{_OR}|[,，]\s*)[\"'`“「]"
    rf"|(?:^|[:,(]\s*)[\w-]{{1,20}}(?:, [\w-]{{1,20}}){{0,9}} or [\w-]{{1,20}}[.)]*$"
    rf"|[:：,，(（]\s*\w{{1,12}}(?:{_OR}\w{{1,12}}){{1,9}}[.。)）]*$",
    re.IGNORECASE,
)


def hints(tool: BaseTool, others: Iterable[BaseTool] = ()) -> list[str]:
    """List what may confuse a model about this tool, alone and beside the others."""
    return [*_description(tool), *_parameters(tool), *_overlaps(tool, others)]


def _description(tool: BaseTool) -> Iterator[str]:
    # A Chinese word is about two characters long.
    words = sum(len(word) / 2 if is_unspaced(word) else 1 for word in split_words(tool.description))
    if not words:
        yield tr(
            "There is no description, so the model has only the name to go by. Add a docstring."
        )
    elif words < 4:
        yield tr("The description is thin. Say what the tool gives and when to use it.")


def _parameters(tool: BaseTool) -> Iterator[str]:
    schemas = {name: schema for name, schema in tool.args.items() if isinstance(schema, dict)}
    if bare := [name for name, schema in schemas.items() if not schema.get("description")]:
        advice = tr("Add an Args: section to the docstring.")
        if tool.docstring.parameters or tool.docstring.unknown:
            advice = tr("Give each a line under Args:, spelt as in the function.")
        elif not tool.docstring.description and tool.description:
            advice = tr("Use tool.replace(parameter_descriptions={...}).")
        yield sentences_joined([tr("No description for {names}.", names=", ".join(bare)), advice])
    for name, schema in schemas.items():
        if _SECRET.search(name):
            yield (
                tr(
                    "{name} looks like a secret, which the model would have to write. Pass it "
                    "through ToolRuntime's context.",
                    name=name,
                )
            )
        if _is_free_text(schema) and _lists_choices(name, schema, tool.description):
            yield tr(
                "The choices for {name} are only in prose. Use Literal[...] to enforce them.",
                name=name,
            )


def _is_free_text(schema: dict[str, Any]) -> bool:
    return any(
        isinstance(option, dict)
        and option.get("type") == "string"
        and not {"enum", "const"} & set(option)
        for option in schema.get("anyOf", [schema])
    )


def _lists_choices(name: str, schema: dict[str, Any], description: str) -> bool:
    named = re.compile(rf"(?<![A-Za-z_]){re.escape(name)}(?![A-Za-z_])")
    sentences = filter(named.search, re.split(r"[。\n]|\. ", description))
    return any(
        _CHOICES.search(sentence) and not _EXAMPLE.search(sentence)
        for sentence in (str(schema.get("description", "")), *sentences)
    )


def _overlaps(tool: BaseTool, others: Iterable[BaseTool]) -> Iterator[str]:
    own = _terms(tool.description)
    alike = [
        other.name
        for other in others
        if other.name != tool.name
        and len(own & (theirs := _terms(other.description))) > 0.55 * len(own | theirs)
    ]
    if alike:
        more = tr(" and {number} more", number=len(alike) - 3) if alike[3:] else ""
        yield tr(
            "The description overlaps with {alike}{more}. Say what sets it apart.",
            alike=", ".join(alike[:3]),
            more=more,
        )


@lru_cache(maxsize=8192)
def _terms(description: str) -> frozenset[str]:
    """Words, and for Chinese, which has no spaces, each pair of neighbouring characters."""
    terms: set[str] = set()
    for word in split_words(description.lower()):
        if is_unspaced(word):
            terms.update(word[start : start + 2] for start in range(max(1, len(word) - 1)))
        elif word not in _FILLER:
            terms.add(word.removesuffix("s"))
    return frozenset(terms - _FILLER)
