"""Makes and reads notebooks for the course's tests."""

import ast
import re
from contextlib import suppress
from functools import cache

import nbformat

from toolkit.course.exercises import EXERCISES
from toolkit.course.lab import lessons


def write_notebook(path, *cells):
    path.parent.mkdir(parents=True, exist_ok=True)
    code = [nbformat.v4.new_code_cell(cell) for cell in cells]
    nbformat.write(nbformat.v4.new_notebook(cells=code), path)
    return path


def code_cells(path):
    return [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]


def checked_numbers(path):
    sources = "\n".join(cell.source for cell in code_cells(path))
    return re.findall(r'^check\("([\d.]+)"', sources, re.MULTILINE)


def starter(number):
    """The cell that a student fills in, as the lesson has it."""
    lesson = next(path for path in lessons() if number in checked_numbers(path))
    sources = [cell.source for cell in code_cells(lesson)]
    position = next(at for at, source in enumerate(sources) if f'check("{number}"' in source)
    return sources[position - 1].replace("%%tool", "@tool")


def answer_in(code, number):
    namespace = {}
    exec(f"from toolkit import tool\n{code}", namespace)
    return namespace[EXERCISES[number].answer]


def question(number):
    """The words of an exercise, as the lesson has them."""
    cells = (cell for path in lessons() for cell in nbformat.read(path, 4).cells)
    text = next(cell.source for cell in cells if f"**Exercise {number}.**" in cell.source)
    return text.partition(f"{number}.**")[2][:390]


@cache
def examples_of(lesson):
    """The functions, tools, classes and plain values that a lesson defines, to paste as answers."""
    [path] = (path for path in lessons() if int(path.name[:2]) == int(lesson))
    namespace, found = {}, []
    exec("from toolkit import tool", namespace)
    for cell in code_cells(path):
        source = re.sub(r"(?m)^(\w+ = )?%.*", "", cell.source.replace("%%tool", "@tool"))
        for node in [] if cell.source.startswith("%%compare") else ast.parse(source).body:
            is_plain = isinstance(node, ast.Assign) and isinstance(node.value, ast.Dict | ast.List)
            if is_plain or isinstance(node, ast.FunctionDef | ast.ClassDef | ast.ImportFrom):
                with suppress(NameError):
                    exec(ast.unparse(node), namespace)
                    name = node.targets[0].id if is_plain else getattr(node, "name", "")
                    found += [namespace[name]] if name else []
    return found
