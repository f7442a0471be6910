import json
import re
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, strategies as st

from toolkit import ToolException, ToolkitError
from toolkit.builtin import file_tools

KEY = "made-up-5f1c9a77"


@pytest.fixture
def files(tmp_path):
    root, outside = tmp_path / "root", tmp_path / "root-other"
    for folder in (root, outside):
        folder.mkdir()
    (outside / "note").write_bytes(b"private")
    (root / "plan.txt").write_bytes(b"first")
    tools = {tool.name.partition("_")[0]: tool for tool in file_tools(root)}
    return SimpleNamespace(root=root, outside=outside, **tools)


def test_write_list_move_read(files):
    files.write("笔记/一.txt", "你好，世界")
    assert files.list() == "plan.txt (5 bytes)\n笔记/"
    assert files.move("plan.txt", "笔记") == "Moved plan.txt to 笔记/plan.txt."
    files.move("笔记", "old/notes")
    assert files.read("old/notes/一.txt") == "你好，世界"
    assert files.read(str(files.root / "old/notes/plan.txt")) == "first"


def test_nothing_is_replaced_unasked(files):
    files.write("sub/plan.txt", "second")
    for attempt in (
        lambda: files.write("plan.txt", "x"),
        lambda: files.write("sub", "x", overwrite=True),
        lambda: files.move("sub/plan.txt", "plan.txt"),
        lambda: files.move("plan.txt", "sub"),
    ):
        with pytest.raises(ToolException, match="exists already"):
            attempt()
    assert (files.read("plan.txt"), files.read("sub/plan.txt")) == ("first", "second")
    files.write("plan.txt", "third", overwrite=True)
    assert files.read("plan.txt") == "third"


def test_a_full_disk_keeps_the_old_text(files, monkeypatch):
    def fail(path, data):
        path.touch()
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fail)
    with pytest.raises(ToolException, match="No space"):
        files.write("plan.txt", "x", overwrite=True)
    assert (files.list(), files.read("plan.txt")) == ("plan.txt (5 bytes)", "first")


def link(path, target):
    with suppress(OSError):
        path.symlink_to(target)
    if not path.is_symlink():
        pytest.skip("Windows lets only some users make links")


def add_links(files):
    link(files.root / "folder", files.outside)
    link(files.root / "file", files.outside / "note")
    link(files.root / "dangling", files.outside / "new")
    link(files.root / "loop", "loop")


def test_nothing_outside_the_root(files):
    add_links(files)
    paths = ["../root-other/note", "folder/note", "file", "dangling", "loop/../folder/note", ".."]
    for path in [*paths, str(files.outside / "note")]:
        for attempt in (
            lambda path: files.read(path),
            lambda path: files.list(path),
            lambda path: files.write(path, "x", overwrite=True),
            lambda path: files.move(path, "taken"),
            lambda path: files.move("plan.txt", path),
        ):
            with pytest.raises(ToolException, match=r"outside|loop"):
                attempt(path)
    assert [(x.name, x.read_bytes()) for x in files.outside.iterdir()] == [("note", b"private")]


def test_no_path_escapes(files):
    add_links(files)
    steps = ["..", ".", "", "folder", "file", "loop", "note", "root", "root-other", "\0", "x" * 300]

    @given(
        st.lists(st.sampled_from(steps), max_size=5).map("/".join).filter(lambda x: x[:1] != "/")
    )
    def check(path):
        with suppress(ToolException):
            assert files.read(path) != "private"
        with suppress(ToolException):
            files.write(path, "x", overwrite=True)
        assert [(x.name, x.read_bytes()) for x in files.outside.iterdir()] == [("note", b"private")]

    check()


@pytest.mark.parametrize("name", [".env", ".ENV", "app/.env.local", "prod.env", ".git/config"])
def test_key_files_are_closed(files, name):
    (files.root / name).parent.mkdir(exist_ok=True)
    (files.root / name).write_bytes(f"ANYTHING={KEY}".encode())
    link(files.root / "alias", name)
    for attempt in (
        lambda: files.read(name),
        lambda: files.read("alias"),
        lambda: files.move(name, "open.txt"),
        lambda: files.write(name, "", overwrite=True),
    ):
        with pytest.raises(ToolException, match="may hold keys"):
            attempt()


@pytest.mark.parametrize(
    "line",
    [
        "OPENAI_API_KEY={}",
        "export HF_TOKEN='{}' # mine",
        "DEEPSEEK_KEY = {}",
        "DB_PASSWORD=a$b&{}",
        '{{"api_key": "{}", "x": 1}}',
        "  password: {}",
        "DATABASE_URL=mysql://root:{}@localhost/shop",
        "os.environ['SEARCH_TOKEN'] = '{}'",
        "os.getenv('MAPS_KEY', '{}')",
        "curl -H 'Authorization: Bearer {}'",
        "https://maps.test/?key={}&zoom=3",
        "<password>{}</password>",
        "login --token {}",
        "数据库密码：{}",
    ],
)
def test_keys_are_masked_in_any_file_and_at_any_offset(files, line):
    text = line.format(KEY)
    files.write("env copy.txt", f"{text}\r\nMODEL=deepseek-chat")
    assert KEY[-6:] not in files.read("env copy.txt", offset=text.index(KEY))
    shown = files.read("env copy.txt")
    assert KEY not in shown
    assert shown.endswith("\nMODEL=deepseek-chat")
    with pytest.raises(ToolException, match="destroy the key"):
        files.write("env copy.txt", line.format("*" * 10), overwrite=True)
    files.write("env copy.txt", shown.replace("-chat", "-coder"), overwrite=True)
    assert (files.root / "env copy.txt").read_text("utf-8") == f"{text}\nMODEL=deepseek-coder"


@pytest.mark.parametrize(
    ("name", "text", "secret"),
    [
        ("a.ipynb", json.dumps({"source": ['connect(password="monkey")\n']}), "monkey"),
        ("a.ipynb", json.dumps({"source": [f"%env MAPS_KEY={KEY}\n"]}), KEY),
        ("a.ini", "[db]\npassword = blue (moon) rising # old\n", "blue (moon) rising"),
        ("a.yaml", "db:\n  password: jane.doe\n", "jane.doe"),
        ("a.md", f"Try sk-{KEY} today.", f"sk-{KEY}"),
        (
            "a",
            f"-----BEGIN PRIVATE KEY-----\n{'Ab3/' * 16}\n-----END PRIVATE KEY-----",
            "Ab3/" * 16,
        ),
    ],
)
def test_exactly_the_key_is_masked(files, name, text, secret):
    files.write(name, text)
    assert re.sub(r"\[hidden-key-.*?]", "@", files.read(name)) == text.replace(secret, "@")


def test_a_known_key_with_no_name_survives_an_edit(files, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    files.write("note.txt", f"old {KEY} here")
    shown = files.read("note.txt")
    assert KEY not in shown
    files.write("note.txt", shown.replace("old", "new"), overwrite=True)
    assert (files.root / "note.txt").read_text("utf-8") == f"new {KEY} here"


def test_keys_follow_their_lines_through_edits_and_copies(files):
    lines = [
        "# " + "*" * 20,
        f"A_KEY = '{KEY}1'",
        f"B_KEY = '{KEY}2'",
        "PASSWORD = 'plum'",
        "x = 1",
    ]
    files.write("app.py", "\n".join(lines))
    shown = files.read("app.py").splitlines()

    @given(st.permutations(range(5)), st.integers(1, 5), st.sampled_from(["app.py", "copy.py"]))
    def check(order, count, name):
        files.write(name, "\n".join(shown[place] for place in order[:count]), overwrite=True)
        saved = (files.root / name).read_text("utf-8")
        assert saved.splitlines() == [lines[place] for place in order[:count]]

    check()


def test_a_mask_is_never_saved_or_uncovered(files):
    files.write("db.ini", "password = plum")
    shown = files.read("db.ini")
    for attempt, cause in [
        (lambda: file_tools(files.root)[2]("copy.ini", shown), "Read its file again"),
        (lambda: files.write("copy.ini", shown.replace("password", "fruit")), "plain sight"),
        (lambda: files.move("db.ini", "db.py"), "plain sight"),
    ]:
        with pytest.raises(ToolException, match=cause):
            attempt()
    assert sorted(path.name for path in files.root.iterdir()) == ["db.ini", "plan.txt"]


def test_ordinary_code_is_not_masked(files):
    code = 'api_key = os.environ["X"]\nsort_key = "created_at"\npassword = settings.password\n'
    code += 'EOS_TOKEN = "</s>"\nN_PASS = 3\nCACHE_KEY = "user_v2"\nf(password=typed, key=len)\n'
    code += 'private_key: Ed25519PrivateKey\nAPI_KEY = "your-key-here"\nurl = f"x://a:{word}@b"\n'
    files.write("app.py", code)
    assert files.read("app.py") == code


def test_a_file_from_chinese_windows(files):
    (files.root / "a.txt").write_bytes("会议记录\r\n三点开始。".encode("gbk"))
    assert files.read("a.txt") == "会议记录\n三点开始。"


def test_pages_add_up_to_the_file(files):
    text = "".join(f"line {number}\n" for number in range(3000))
    files.write("long.txt", text)
    read = ""
    while cut := re.search(
        r"\n\(cut short.*offset=(\d+)", page := files.read("long.txt", len(read))
    ):
        read += page[: cut.start()]
        assert int(cut[1]) == len(read)
    assert read + page == text


def test_faults_name_the_cause_and_not_the_root(files):
    (files.root / "image.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 4)
    with (files.root / "huge").open("wb") as file:
        file.truncate(20_000_001)
    for attempt, cause in [
        (lambda: files.read("gone"), "gone does not exist"),
        (lambda: files.read("."), "not a file"),
        (lambda: files.read("image.png"), "not a text file"),
        (lambda: files.read("huge"), "too large"),
        (lambda: files.read("plan.txt", -1), "from 0 to 5"),
        (lambda: files.list("plan.txt"), "not a folder"),
        (lambda: files.move("gone", "new"), "gone does not exist"),
        (lambda: files.move(".", "sub"), "into itself"),
    ]:
        with pytest.raises(ToolException, match=cause) as caught:
            attempt()
        assert str(files.root) not in str(caught.value)


def test_read_only_and_a_missing_root(tmp_path):
    assert [x.name for x in file_tools(tmp_path, read_only=True)] == ["list_files", "read_file"]
    with pytest.raises(ToolkitError, match="no folder"):
        file_tools(tmp_path / "gone")
