"""Runs the body of `%%tool`."""

import ast
import inspect
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

from IPython.core.error import UsageError

from toolkit.core.as_tools import as_tool
from toolkit.core.tools import BaseTool
from toolkit.notebook.brief import brief_syntax_errors


def define_tool(
    shell: Any, cell: str, name: str | None, register: Callable[[BaseTool], None]
) -> Coroutine[Any, Any, None] | None:
    """Run the cell in the user's namespace, and register its last function as a tool.

    For a cell that uses `await`, give a coroutine that does so. `syntax.py` has it awaited.
    """
    __tracebackhide__ = True  # IPython then shows the user's lines, not these
    source, filename = _remember_source(shell, cell)
    with brief_syntax_errors():
        tree = shell.compile.ast_parse(source, filename)
    functions = [n.name for n in tree.body if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)]
    if not functions:
        raise UsageError(
            "%%tool needs a function: put a `def` in this cell. To register a tool that "
            "already exists, use %tools --add NAME."
        )
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT if shell.autoawait else 0
    with shell.compile.extra_flags(flags), brief_syntax_errors():
        code = shell.compile(tree, filename, "exec")
    variable, namespace = functions[-1], shell.user_ns

    @contextmanager
    def defining() -> Iterator[None]:
        earlier = namespace.get(variable)
        try:
            yield
            tool = namespace[variable] = _as_tool(namespace[variable], name)
        except BaseException:
            # The registry still has the earlier tool, and the variable should agree with it.
            if isinstance(earlier, BaseTool):
                namespace[variable] = earlier
            raise
        register(tool)

    async def run_awaiting() -> None:
        __tracebackhide__ = True
        with defining():
            await eval(code, shell.user_global_ns, namespace)

    if code.co_flags & inspect.CO_COROUTINE:
        return run_awaiting()
    with defining():
        exec(code, shell.user_global_ns, namespace)
    return None


def _as_tool(function: Any, name: str | None) -> BaseTool:
    try:
        tool = as_tool(function)
        return tool.replace(name=name) if name else tool
    except (TypeError, ValueError) as error:
        raise UsageError(str(error)) from None


def _remember_source(shell: Any, cell: str) -> tuple[str, str]:
    """Give the body as Python, and a filename under which tracebacks and `inspect` find it."""
    # The magic's own line, and the blank ones that IPython drops, keep line numbers as they look.
    blank_lines = cell[: len(cell) - len(cell.lstrip())].count("\n")
    source = "# %%tool\n" + "\n" * blank_lines + shell.transform_cell(cell)
    return source, shell.compile.cache(source, shell.execution_count)
