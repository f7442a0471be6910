import _thread
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from toolkit import ToolException
from toolkit.builtin import python_tool

run = python_tool(timeout=30)


@pytest.mark.parametrize(
    ("code", "output"),
    [
        ("print('你好')\nsum(range(5))", "你好\n10"),
        ("name = '毛笔'; (name +\n 's')  # done", "'毛笔s'"),
        ("x = 1\r\nx, 2", "(1, 2)"),
        ("```python\nprint(1)\n```", "1"),
        ("    x = 2\n    print(x)", "2"),
        ("import datetime, json, math, re\nprint(datetime.date(2024, 2, 28).weekday())", "2"),
        ("x = 1", "The code ran and printed nothing. Use print() to see a value."),
    ],
)
def test_output(code, output):
    assert run.invoke(code) == output


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("print('so far')\n1 / 0", r"so far\nZeroDivisionError: division by zero \(line 2\)"),
        ("def f(:", "SyntaxError"),
        ("import socket", "ModuleNotFoundError"),
        ("import subprocess", "ModuleNotFoundError"),
        ("x = [0] * 10**9", "MemoryError"),
        ("def f(): f()\nf()", "RecursionError"),
        ("#" * 100_001, "100,000 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_fault(code, cause):
    with pytest.raises(ToolException, match=cause):
        run.invoke(code)


@pytest.mark.parametrize("code", ["while True: pass", "import time\ntime.sleep(60)"])
def test_time_limit(code):
    with pytest.raises(ToolException, match=r"(?i)timeout"):
        python_tool(timeout=0.2).invoke(code)


def test_an_interrupt_ends_the_program_and_the_tool_still_works():
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        run.invoke("while True: pass")
    assert run.invoke("1 + 1") == "2"


def test_python_exits_cleanly_just_after_a_call():
    code = "from toolkit.builtin import python_tool\npython_tool().invoke('1')"
    with ThreadPoolExecutor(5) as pool:  # The abort that this guards against needs a busy machine.
        assert set(pool.map(subprocess.call, [[sys.executable, "-c", code]] * 20)) == {0}


def test_no_files_and_no_keys(tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_SETTING", "private")
    (note := tmp_path / "note").write_text("private", encoding="utf-8")
    for code in [
        f"open({str(note)!r}).read()",
        f"from pathlib import Path\nPath({str(note)!r}).write_text('x')",
        "import os\nos.environ['SOME_SETTING']",
    ]:
        with pytest.raises(ToolException) as caught:
            run.invoke(code)
        assert "private" not in str(caught.value)
    assert note.read_text(encoding="utf-8") == "private"


@pytest.mark.parametrize(
    "code",
    [
        "evens = (n for n in range(9) if n % 2 == 0)\nprint(next(evens), max(evens), list(evens))",
        "pairs = ((a, b) for a in range(3) if a for b in range(a))\nprint(next(pairs), *pairs)",
        "print(any(print(n) or n for n in range(5)), all(1 / n > 1 for n in [2, 0]))",
        "import itertools\nprint(next(n for n in itertools.count(1) if n * n > 50))",
        "for it in (zip('a', 'b'), enumerate('a'), reversed([1]), reversed('a')): print(*it, *it)",
        "a = [1, 1, 1]\nfor i, x in enumerate(a):\n    if i < 2: a[i + 1] += x\nprint(a)",
        "map = list = len = 1\nprint(*zip('a', 'b'), *reversed([1, 2]), any(x for x in 'a'))",
        "import re\nfound = re.finditer('a', 'aa')\nprint(len(list(found)), len(list(found)))",
        r"import re; print(re.sub('([a-z])([A-Z])', r'\1_\2\t', 'aB'))",
        r"import re; print(re.findall(r'[$]\d$', '$1\n'), re.compile('(a)').sub(r'\1b', 'a'))",
        "try: int('x')\nexcept Exception: print('bad')",
    ],
)
def test_agrees_with_python(code, capsys):
    exec(code, {})
    assert run.invoke(code) == capsys.readouterr().out.rstrip("\n")


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("class Bag:\n    def __len__(self): return 0\nbool(Bag())", "never calls __len__"),
        ("hasattr('', 'upper')", "Use isinstance"),
        ("import re\nre.findall('a', 'a', re.ASCII)", "line 2.*Write out the characters"),
        ("import re\n\n# digits\nre.findall('[0-9]*', 'a1')", r"Use \+ in place.*\(line 4\)"),
        ("try: import numpy\nexcept: print('no data')", "ModuleNotFoundError"),
        ("x = [\n  1,\n]\n\ndef f():\n    return 1 / 0\nf()", r"\(line 6\)"),
    ],
)
def test_what_would_differ_is_refused(code, advice):
    with pytest.raises(ToolException, match=advice):
        run.invoke(code)


def test_calls_share_nothing():
    assert run.batch(["x = 1\nx", "x = 2\nx"]) == ["1", "2"]
    with pytest.raises(ToolException, match="NameError"):
        run.invoke("x")


def test_long_output_is_cut():
    output = run.invoke("for i in range(100000): print(i)")
    assert output.startswith("0\n1\n")
    assert output.endswith("(cut at 8,000 characters)")
