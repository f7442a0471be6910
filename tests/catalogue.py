"""Finds every text that the package translates. `python -m tests.catalogue` updates the catalogue.

New texts are added with no translation, and those that are no longer used are taken out.
"""

import ast
from pathlib import Path

import polib

import toolkit
from toolkit.experiments.judging import OUTCOMES
from toolkit.util.language import LOCALE

CATALOGUE = LOCALE / "zh" / "LC_MESSAGES" / "toolkit.po"
# Values in a result's data, which stay English there, and are translated where they are shown.
VALUES = [
    *OUTCOMES,
    *("live", "replayed", "scripted", "better", "worse", "same", "unsure", "chance", "accuracy"),
    *("error", "exception", "bad JSON", "bad arguments", "unknown tool", "refused", "timeout"),
    *("interrupted", "not run"),
]


def texts():
    found = []
    for path in sorted(Path(toolkit.__file__).parent.rglob("*.py")):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
        for call in sorted(calls, key=lambda node: (node.lineno, node.col_offset)):
            name = getattr(call.func, "id", "")
            if name in ("tr", "translatable") and isinstance(call.args[0], ast.Constant):
                found.append(call.args[0].value)
            elif name == "counted":
                found.append(f"{{number}} {call.args[1].value}")
    return list(dict.fromkeys([*found, *VALUES]))


if __name__ == "__main__":
    catalogue = polib.pofile(CATALOGUE, wrapwidth=0)
    known = {entry.msgid: entry for entry in catalogue}
    catalogue[:] = [known.get(text) or polib.POEntry(msgid=text) for text in texts()]
    catalogue.save()
    print(f"{len(catalogue.untranslated_entries())} texts need a translation in {CATALOGUE}")
