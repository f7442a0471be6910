"""Asks whether a call may run: the user's own function, or the person at the keyboard.

This uses `input`, which has a channel of its own in Jupyter. A button would not do: its click
waits for the running cell to end, while the cell waits for the click.
"""

import builtins
import inspect
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from toolkit.core.calls import ToolCall, UnreadableArguments, copy_arguments, read_arguments
from toolkit.core.messages import ToolMessage
from toolkit.core.support.results import arguments_text, to_text
from toolkit.util import coroutines, threads
from toolkit.util.errors import ArgumentError, NobodyToAsk, Refused
from toolkit.util.language import tr

if TYPE_CHECKING:
    from toolkit.core.tools import BaseTool

# Gives True, False, a reason to refuse, or changed arguments.
Review = Callable[[ToolCall], Any]

_YES = ("y", "yes", "ｙ", "是", "好", "同意")
_NO = ("n", "no", "ｎ", "否", "不", "不要", "拒绝")
_CHOICES = 'y runs it, n refuses it, and JSON such as {"name": "value"} changes arguments:'
_TRIES = 3
_TERMINAL_INPUT = "builtin_function_or_method"


def ask_review(
    review: Review | bool, tool: "BaseTool", call: ToolCall, result: ToolMessage
) -> dict[str, Any]:
    """Put a call to an agent's `review`. True asks the user, who may also edit the call."""
    return ask_approval(review if callable(review) else partial(_review, tool), call, result)


def ask_approval(approval: Review | bool, call: ToolCall, result: ToolMessage) -> dict[str, Any]:
    """Give the arguments that may run, or raise `Refused`. An edit is recorded in `result`."""
    judge = approval if callable(approval) else _confirm
    shown: ToolCall = {**call, "args": copy_arguments(call["args"])}
    verdict = threads.on_calling_thread(lambda: judge(shown))
    if inspect.isawaitable(verdict):
        verdict = coroutines.run_coroutine(verdict)
    if isinstance(verdict, str) or not (verdict or isinstance(verdict, Mapping)):
        raise Refused(f"This call was refused, so it did not run. {verdict or ''}".strip())
    edited = dict(verdict) if isinstance(verdict, Mapping) else shown["args"]
    old, new = arguments_text(call), arguments_text({**call, "args": edited})
    if type(edited) is type(call["args"]) and new == old:
        return call["args"]
    result.edited_args = copy_arguments(edited)
    result.notes.append(tr("The user changed the arguments. The model had written: {old}", old=old))
    return edited


def ask_user(question: str) -> str:
    """Give the user's answer, or raise `NobodyToAsk` at once where there is no user."""
    # Control characters could redraw the line, and show another command than the one to be run.
    shown = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in question)
    nobody = NobodyToAsk("This needs an answer from the user, and nobody is there to give one.")
    # A kernel replaces `input`, and raises by itself if its front end takes no input.
    if type(builtins.input).__name__ == _TERMINAL_INPUT and not (sys.stdin and sys.stdin.isatty()):
        raise nobody
    try:
        return threads.on_calling_thread(lambda: input(f"{shown.rstrip()} "))
    except (EOFError, OSError, NotImplementedError):
        raise nobody from None


def _confirm(call: ToolCall) -> bool:
    """Show a whole call, and ask whether it may run. Anything but a yes is a no."""
    answer = ask_user(f"Run {call['name']} with {to_text(call['args'])}? [y/N]")
    return answer.strip().casefold() in _YES


def _review(tool: "BaseTool", call: ToolCall) -> bool | dict[str, Any]:
    """Give True, False or the edited arguments. A call runs only on a clear answer."""
    problem = ""
    for _ in range(_TRIES):
        answer = ask_user(
            f"{problem}Run {call['name']}({arguments_text(call)})? {_CHOICES}"
        ).strip()
        if answer.casefold() in _YES + _NO:
            return answer.casefold() in _YES
        try:
            return _edited(tool, call, answer)
        except ArgumentError as error:
            problem = f"{str(error).rstrip('.')}.\n"
    return False


def _edited(tool: "BaseTool", call: ToolCall, answer: str) -> dict[str, Any]:
    if not answer.startswith("{"):
        raise ArgumentError("That is not y, n or JSON. JSON needs English braces and quotes.")
    if isinstance(changes := read_arguments(answer), UnreadableArguments):
        raise ArgumentError(f"That is not JSON ({changes.reason}).")
    # An argument that the model made up could never be edited away, so an edit drops it.
    edited = {name: value for name, value in call["args"].items() if tool.arguments.takes(name)}
    edited |= changes
    tool.arguments.check(copy_arguments(edited), [])
    return edited
