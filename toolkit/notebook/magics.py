"""The magics. Their docstrings are what `%agent?` and the others show."""

import copy
from collections.abc import Coroutine
from functools import partial
from typing import TYPE_CHECKING, Any

from IPython.core.error import UsageError
from IPython.core.magic import (
    Magics,
    cell_magic,
    line_cell_magic,
    line_magic,
    magics_class,
    needs_local_scope,
    no_var_expand,
)

from toolkit.core.agent import Agent, Run
from toolkit.core.model import ChatModel, as_model
from toolkit.core.tools import BaseTool
from toolkit.models.specs import chat_model, set_default_model
from toolkit.notebook import lookup, show
from toolkit.notebook.brief import briefly_interrupted
from toolkit.notebook.compare_cell import parse_variants
from toolkit.notebook.define import define_tool
from toolkit.notebook.flags import Flags, flags_and_text, flags_and_words, names, variable_name
from toolkit.notebook.live import run_and_show
from toolkit.notebook.registry import ToolList
from toolkit.notebook.views.card import card_html, card_text
from toolkit.util.text import did_you_mean

if TYPE_CHECKING:
    from toolkit.experiments.comparison import Comparison

_SHARED: Flags = {"tools": names, "model": str, "into": variable_name}
_AGENT: Flags = {
    **_SHARED,
    "continue": bool,
    "step": bool,
    "one-call": bool,
    "system": str,
    "context": str,
    "store": str,
    "max-steps": int,
    "expand": bool,
}
_EXPERIMENT: Flags = {**_SHARED, "orders": int, "repeats": int, "seed": int, "system": str}
_LAB: Flags = {**_EXPERIMENT, "held-out": str, "writer": str}
_TOOLS: Flags = {"add": bool, "drop": bool, "clear": bool}
_MODEL: Flags = {"base-url": str, "temperature": float, "reset": bool, "api-key": str}
_NAME_THE_CASES = "Name the cases: one variable, or one file (in quotes, if it has spaces)."
# What a conversation keeps from one `%agent --continue` to the next.
_LASTING = ("tools", "model", "system", "max-steps", "step", "one-call")


@magics_class
class ToolkitMagics(Magics):
    shell: Any

    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        self.known: dict[str, BaseTool] = {}
        self.last_run: Run | None = None
        self.last_flags: dict[str, Any] = {}

    @no_var_expand
    @cell_magic
    def tool(self, line: str, cell: str) -> Coroutine[Any, Any, None] | None:
        """Run the cell, and register its last function as a tool: %%tool [name]

        Running the cell again replaces the tool. A cell that fails keeps the earlier one.
        """
        __tracebackhide__ = True
        _, words = flags_and_words(line, {})
        if words[1:]:
            raise UsageError("%%tool takes one name at most. Put the function on the next line.")
        return define_tool(self.shell, cell, str(words[0]) if words else None, self._register)

    def _register(self, tool: BaseTool) -> None:
        around = list(self.known.values()), self.known.get(tool.name)
        static = show.static_view(card_html(tool, *around), card_text(tool, *around))
        self.known[tool.name] = tool
        show.display(tool, static)

    @no_var_expand
    @needs_local_scope
    @line_cell_magic
    def agent(self, line: str, cell: str = "", local_ns: dict[str, Any] | None = None) -> Run:
        """Ask the model, with the registered tools, and give the Run: %agent [flags] text

        The text, or the body of %%agent, is sent exactly as typed. `--` ends the flags.

          --continue        go on from the last %agent, with its settings
          --step            approve, edit or refuse each call
          --one-call        one call a reply, so that a later call can use its result
          --system TEXT     a system prompt in quotes, or a variable
          --context VALUE   runtime.context: a variable, or an expression in quotes
          --store VALUE     runtime.store, likewise
          --tools A,B       only these tools or variables; or none
          --model MODEL     a spec such as deepseek:NAME, or a variable
          --max-steps N     how many times the model may be asked
          --expand          replace {name} in the text by that variable
          --into NAME       also store the Run in a variable
        """
        scope = {**self.shell.user_ns, **(local_ns or {})}
        flags, text = flags_and_text(line, cell, _AGENT)
        if not text.strip():
            raise UsageError("%agent needs a question, as in: %agent What is 6 times 7?")
        question: Any = lookup.expanded(text, scope) if "expand" in flags else text
        if flags.get("max-steps", 1) < 1:
            raise UsageError("--max-steps is how often the model may be asked. Give 1 or more.")
        runtime = {}
        if "continue" in flags:
            if self.last_run is None:
                raise UsageError("There is no conversation to continue. Leave out --continue.")
            question, runtime = self.last_run.followed_by(question), vars(self.last_run.runtime)
            flags = self.last_flags | flags
        context, store = (
            lookup.expression(flags[name], name, scope) if name in flags else runtime.get(name)
            for name in ("context", "store")
        )
        agent = Agent(
            tools=self._offered(flags, scope),
            store=store,
            max_steps=flags.get("max-steps", 10),
            review="step" in flags,
            **_model_and_prompt(flags, scope),
        )
        run = self.last_run = agent.begin(question, context=context)
        self.last_flags = {name: flags[name] for name in _LASTING if name in flags}
        self._store(run, flags)
        with briefly_interrupted():
            run_and_show(agent, run)
        show.already_shown.append(run)
        return run

    @no_var_expand
    @needs_local_scope
    @line_magic
    def tools(self, line: str, local_ns: dict[str, Any] | None = None) -> ToolList:
        """Give the registered tools, as a list that `compare` and `create_agent` accept.

        %tools A B          only these
        %tools --add A B    register tools, functions or lists of them, from variables
        %tools --drop A B   forget these
        %tools --clear      forget all
        """
        scope = {**self.shell.user_ns, **(local_ns or {})}
        flags, words = flags_and_words(line, _TOOLS)
        chosen = names(" ".join(words))
        if len(flags) > 1 or (flags and ("clear" in flags) == bool(chosen)):
            raise UsageError("Use one of: %tools --add NAMES, %tools --drop NAMES, %tools --clear")
        if "add" in flags:
            self.known |= {tool.name: tool for tool in lookup.tools_named(chosen, {}, scope)}
        elif flags:
            self._drop(chosen or list(self.known))
        elif chosen:
            return ToolList(lookup.tools_named(chosen, self.known, scope))
        return ToolList(self.known.values())

    @no_var_expand
    @line_magic
    def model(self, line: str) -> ChatModel:
        """Give the default model, or set it.

        %model SPEC [--base-url URL] [--temperature T]   such as local or deepseek:NAME
        %model VARIABLE
        %model --reset                                   back to TOOLKIT_MODEL, or local
        """
        flags, words = flags_and_words(line, _MODEL)
        if "api-key" in flags:
            raise UsageError(
                "A key typed here is saved in the notebook. Put it in a .env file, under the "
                "provider's usual name or as TOOLKIT_API_KEY."
            )
        if flags == {"reset": True} and not words:
            set_default_model(None)
        elif len(words) == 1 and "reset" not in flags:
            named = lookup.model_named(words[0], self.shell.user_ns)
            settings = {name.replace("-", "_"): value for name, value in flags.items()}
            set_default_model(chat_model(named, **settings))
        elif flags or words:
            raise UsageError("Name one model, as in: %model local --temperature 0.7")
        return chat_model()

    @no_var_expand
    @cell_magic
    def compare(self, line: str, cell: str) -> "Comparison":
        """Compare descriptions of the registered tools: %%compare CASES [flags]

        CASES is a variable or a file. The first variant is the baseline; a lone one is compared
        with the tools as they are.

            [vague]
            get_weather: Looks things up.
            get_weather.city: A place.
            get_weather -> look_up

            [unchanged]

        Flags: --into NAME, --tools A,B, --model MODEL, --system TEXT, --orders N, --repeats N,
        --seed N
        """
        from toolkit.experiments.compare import compare

        flags, tools, cases, options = self._experiment(line, _EXPERIMENT)
        if cases is None:
            raise UsageError(_NAME_THE_CASES)
        with briefly_interrupted():
            variants = parse_variants(cell, [tool.name for tool in tools])
            result = compare(tools, variants, cases, **options)
        self._store(result, flags)
        show.display_once(result)
        return result

    @no_var_expand
    @line_magic
    def lab(self, line: str) -> "Comparison | None":
        """Score the registered tools, and open the description lab: %lab [CASES] [flags]

        With no cases, it offers to draft some. Attempts are kept in .toolkit/ beside the notebook.

          --held-out SHARE   set some cases aside for the check, such as 0.4; or name other cases
          --writer MODEL     the model that drafts cases and suggests edits

        The other flags are those of %%compare.
        """
        from toolkit.notebook.lab_line import open_lab

        flags, tools, cases, options = self._experiment(line, _LAB)
        scope, store = self.shell.user_ns, partial(self._store, flags=flags)
        held_out = lookup.share_or_cases(flags["held-out"], scope) if "held-out" in flags else None
        writer = lookup.model_named(flags["writer"], scope) if "writer" in flags else None
        with briefly_interrupted():
            result = open_lab(tools, cases, held_out, writer, store, **options)
        if result is not None:
            show.display_once(result, is_open=True)
        return result

    def _experiment(self, line: str, known: Flags) -> tuple[Any, list[BaseTool], Any, Any]:
        """Give a line's flags, tools and cases, and the keywords for `compare`."""
        scope = self.shell.user_ns
        flags, words = flags_and_words(line, known)
        if words[1:]:
            raise UsageError(_NAME_THE_CASES)
        tools = self._offered(flags, scope)
        if callable(tools):
            raise UsageError("To test retrieval, call compare(..., retrieve=5) or sweep_retrieval.")
        if not tools:
            raise UsageError(
                "There are no tools to test. Define some with %%tool, or give --tools A,B."
            )
        options = {name: flags[name] for name in ("orders", "repeats", "seed") if name in flags}
        cases = lookup.variable_or_text(words[0], scope) if words else None
        return flags, tools, cases, options | _model_and_prompt(flags, scope)

    def _offered(self, flags: dict[str, Any], scope: dict[str, Any]) -> Any:
        chosen = flags.get("tools", list(self.known))
        if flags.get("tools") in (["none"], ["None"]):
            return []
        if len(chosen) == 1 and chosen[0] not in self.known and _is_index(scope.get(chosen[0])):
            return scope[chosen[0]]
        return lookup.tools_named(chosen, self.known, scope)

    def _drop(self, chosen: list[str]) -> None:
        for name in chosen:
            if name not in self.known:
                raise UsageError(f"No tool is named {name}. {did_you_mean(name, self.known)}")
        for name in set(chosen):
            del self.known[name]

    def _store(self, value: Any, flags: dict[str, Any]) -> None:
        if "into" in flags:
            self.shell.user_ns[flags["into"]] = value


def _model_and_prompt(flags: dict[str, Any], scope: dict[str, Any]) -> dict[str, Any]:
    model = lookup.model_named(flags["model"], scope) if "model" in flags else None
    prompt = lookup.prompt_named(flags["system"], scope) if "system" in flags else None
    if "one-call" in flags:
        if callable(model):
            raise UsageError(
                "Have the model function bind its tools with parallel_tool_calls=False."
            )
        model = copy.copy(as_model(model))
        model.parallel_tool_calls = False
    return {"model": model, "system_prompt": prompt}


def _is_index(value: Any) -> bool:
    return callable(value) and hasattr(value, "search") and hasattr(value, "tools")
