"""Checks a call's arguments: against the tool's schema, and against what a case expects."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from toolkit.core.as_tools import from_definition
from toolkit.core.tools import BaseTool
from toolkit.experiments.errors import ExperimentError
from toolkit.util.errors import ArgumentError

# Each matcher, with the type of its value and an example. BFCL's answers add "$loose" to "$any".
_MATCHERS: dict[str, tuple[Any, str]] = {
    "$any": (list | tuple, "[values]"),
    "$exact": (object, "value"),
    "$contains": (object, "value"),
    "$regex": (str, '"pattern"'),
    "$unordered": (list | tuple, "[values]"),
}
_FLAGS = {"$optional", "$loose"}
# What a saved comparison holds in place of a function.
FUNCTION = "$function"


def schema_problems(tool: BaseTool, given: dict[str, Any]) -> Mapping[str, str] | None:
    """Give what is wrong at each place in the arguments, or None if the schema itself is broken.

    Only the JSON Schema is used, so no validator of the user's runs, and a function and its saved
    definition get the same answer.
    """
    try:
        _definition(json.dumps(tool.parameters, default=str)).arguments.check(given, [])
    except ArgumentError as error:
        return error.problems or {"arguments": "they are not a JSON object"}
    except (ValueError, re.error):
        return None
    return {}


@lru_cache(maxsize=1024)
def _definition(parameters: str) -> BaseTool:
    return from_definition({"name": "tool", "parameters": json.loads(parameters)})


def fits(wanted: Mapping[str, Any], tool: BaseTool, given: dict[str, Any]) -> bool:
    """Whether the arguments have the wanted values, and fit the schema in all else."""
    for place in schema_problems(tool, given) or ():
        name = place if place in given else place.partition(".")[0]
        # A value that the case spells out is right, even where the schema disagrees.
        if name not in tool.args or name not in wanted or not _is_spelt_out(wanted[name]):
            return False
    return set(tool.parameters.get("required", ())) <= given.keys() and _has(wanted, given, False)


def _is_spelt_out(wanted: Any) -> bool:
    if isinstance(wanted, Mapping):
        is_open = "$contains" in wanted or "$regex" in wanted
        return not is_open and all(map(_is_spelt_out, wanted.values()))
    return all(map(_is_spelt_out, wanted)) if isinstance(wanted, list) else not callable(wanted)


def check_matchers(where: str, wanted: Any) -> None:
    """Refuse an expected value that `_same` cannot read, as the model would get the blame."""
    if isinstance(wanted, type | set | frozenset | re.Pattern):
        raise ExperimentError(
            f"{where}: a {type(wanted).__name__} cannot be matched. Give a value, a function of "
            'the value, several as {"$any": [...]}, or {"$regex": "pattern"}.'
        )
    inner: Sequence[Any] = wanted if isinstance(wanted, list | tuple) else ()
    if isinstance(wanted, Mapping):
        is_matcher = any(str(key).startswith("$") for key in wanted)
        inner = _inside_matcher(where, wanted) if is_matcher else list(wanted.values())
    for item in inner:
        check_matchers(where, item)


def _inside_matcher(where: str, matcher: Mapping[str, Any]) -> Sequence[Any]:
    if FUNCTION in matcher:
        raise ExperimentError(f"{where} was a function, which is not saved. Give the cases again.")
    for key in matcher:
        if str(key).startswith("$") and key not in _MATCHERS and key not in _FLAGS:
            raise ExperimentError(
                f"{where}: {key!r} is not a matcher. Use {', '.join(_MATCHERS)} or $optional. If "
                'it is a key that the model must write, put the value in {"$exact": ...}.'
            )
    kind, *others = [key for key in matcher if key not in _FLAGS] or [""]
    if others or kind not in _MATCHERS or not isinstance(matcher[kind], _MATCHERS[kind][0]):
        forms = (f'{{"{name}": {example}}}' for name, (_, example) in _MATCHERS.items())
        raise ExperimentError(
            f'{where}: write one of {", ".join(forms)}, with no key beside it but "$optional".'
        )
    if kind == "$regex":
        try:
            re.compile(matcher[kind])
        except (re.error, OverflowError, RecursionError) as error:
            raise ExperimentError(f"{where}: the pattern is not valid ({error}).") from None
    return () if kind == "$exact" else [matcher[kind]]


def is_optional(wanted: Any) -> bool:
    return isinstance(wanted, Mapping) and bool(wanted.get("$optional"))


def most_pairs(fitting: list[list[bool]]) -> int:
    """Count the rows that can each be given a column of their own."""
    if len(fitting) <= 1:
        return sum(map(any, fitting))
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import maximum_bipartite_matching

    return int((maximum_bipartite_matching(csr_array(fitting)) >= 0).sum())


def _has(wanted: Mapping[str, Any], given: Mapping[str, Any], loose: bool) -> bool:
    return all(
        _same(value, given[key], loose) if key in given else is_optional(value)
        for key, value in wanted.items()
    )


def _same(wanted: Any, given: Any, loose: bool) -> bool:
    match wanted:
        case {"$exact": value}:
            return _equal(value, given)
        case {"$any": options}:
            return any(_same(each, given, loose or bool(wanted.get("$loose"))) for each in options)
        case {"$regex": pattern}:
            return isinstance(given, str) and bool(re.search(pattern, given))
        case {"$contains": str(part)} if isinstance(given, str):
            return part.casefold() in given.casefold()
        case {"$contains": part}:
            return isinstance(given, list) and any(_same(part, item, loose) for item in given)
        case {"$unordered": items}:
            return _is_as_long(given, items) and len(items) == most_pairs(
                [[_same(item, each, loose) for each in given] for item in items]
            )
        case Mapping():
            is_object = isinstance(given, Mapping) and given.keys() <= wanted.keys()
            return is_object and _has(wanted, given, loose)
        case list() | tuple():
            return _is_as_long(given, wanted) and all(
                _same(*pair, loose) for pair in zip(wanted, given, strict=True)
            )
        case str() if isinstance(given, str):
            ignored = r"[\s,./\-_*^]" if loose else r"^\s+|\s+$"
            one, other = (re.sub(ignored, "", each).casefold() for each in (wanted, given))
            return one.replace("'", '"') == other.replace("'", '"') if loose else one == other
    return _accepts(wanted, given) if callable(wanted) else _equal(wanted, given)


def _is_as_long(given: Any, wanted: Sequence[Any]) -> bool:
    return isinstance(given, list) and len(given) == len(wanted)


def _accepts(function: Callable[[Any], Any], given: Any) -> bool:
    try:
        return bool(function(given))
    except Exception as error:
        raise ExperimentError(
            f"The matcher {getattr(function, '__name__', function)} failed on {given!r:.80} with "
            f"{error!r}. Make it give False for such a value, and run again."
        ) from error


def _equal(wanted: Any, given: Any) -> bool:
    """Compare as JSON does, where true is not 1."""
    if isinstance(wanted, Mapping) and isinstance(given, Mapping):
        return wanted.keys() == given.keys() and all(_equal(wanted[k], given[k]) for k in wanted)
    if isinstance(wanted, list | tuple) and isinstance(given, list):
        return len(wanted) == len(given) and all(map(_equal, wanted, given))
    return isinstance(wanted, bool) == isinstance(given, bool) and bool(wanted == given)
