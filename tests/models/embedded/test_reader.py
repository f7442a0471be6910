"""The reader against llama.cpp, on the tiny model; and choosing, on a table of probabilities."""

from collections import Counter
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, strategies as st

from toolkit import AIMessage, HumanMessage, ToolMessage
from toolkit.models.embedded import process
from toolkit.models.embedded.call_text import SMOLLM3, CallFormat
from toolkit.models.embedded.choosing import choose
from toolkit.models.embedded.generating import generate
from toolkit.models.embedded.model import EmbeddedModel
from toolkit.models.embedded.prompt import ESCAPE, write_prompt
from toolkit.models.embedded.reader import Reader
from toolkit.models.embedded.vocabulary import load_vocabulary


@pytest.fixture
def words(tiny):
    return load_vocabulary(tiny.prepare())


@pytest.fixture
def network(tiny):
    pytest.importorskip("onnxruntime")
    from toolkit.models.embedded.network import Network

    return Network(tiny.prepare(), 1)


def read(reader, sequences):
    nodes = reader.grow([(0, tokens) for tokens in sequences])
    while not reader.compute():
        pass
    return list(map(dict, reader.likeliest(nodes, 200)))


def alone(network, tokens):
    return read(Reader(network, len(tokens)), [tokens])[0]


def test_the_reader_gives_the_probabilities_that_llama_cpp_gives(tiny, network, words):
    prompt = words.encode("The quick brown fox jumps over the lazy dog. " * 12)
    [theirs] = process.host().run("server", tiny.prepare(), lambda child: child.likeliest([prompt]))
    top, ours = sorted(theirs, key=theirs.get)[-20:], alone(network, prompt)
    expected = np.log([theirs[token] for token in top])
    assert np.ptp(expected) > 1
    assert np.log([ours[token] for token in top]) == pytest.approx(expected, abs=0.15)


sequences = st.lists(st.lists(st.integers(70, 72), min_size=1, max_size=6), min_size=1, max_size=4)


@given(sequences, sequences)
def test_a_branch_gets_what_it_would_get_alone_whatever_was_read_before(network, first, second):
    reader = Reader(network, 24)
    for batch in (first, second, first):
        for row, tokens in zip(read(reader, batch), batch, strict=True):
            assert row == alone(network, tokens)


def test_a_long_prompt_gets_the_same_digits_in_a_batch_and_token_by_token(network, words):
    start = words.encode("The quick brown fox jumps over the lazy dog. " * 12)
    prompts = [start + words.encode(f"{number} dogs? " * 9) for number in range(5)]
    reader = Reader(network, 2000)
    batched = read(reader, prompts)[-1]
    for end in range(len(start), len(prompts[-1]) + 1):
        [stepped] = read(reader, [prompts[-1][:end]])
    assert batched == stepped


MARKS = ["<|im_end|>", "<|im_start|>", "<tool_call>", "</tool_response>", "<", ESCAPE, "/think"]


@given(st.lists(st.text(max_size=3) | st.sampled_from(MARKS), max_size=5).map("".join))
def test_text_survives_tokenizing_and_never_poses_as_markup(words, text):
    def tokens_of(text):
        call = AIMessage(tool_calls=[{"name": "f", "args": {"a": text}, "id": "1"}])
        messages = [HumanMessage(text), call, ToolMessage(text, tool_call_id="1")]
        return words.encode(write_prompt(messages, [{"function": {"description": text}}]))

    def markup(tokens):
        return [token for token in tokens if len(words.pieces[token]) > 3]

    assert f"user\n{text}<|im_end|>" in words.decode(tokens_of(text))
    assert markup(tokens_of(text)) == markup(tokens_of(""))


def table(words, replies):
    """Stand in for a model that writes each of these replies with its probability."""
    replies = {(0, *words.encode(text), words.end): chance for text, chance in replies.items()}

    def likeliest(sequences):
        likeliest.passes += 1
        rows = [Counter({words.end: 1e-12}) for _ in sequences]
        for row, start in zip(rows, sequences, strict=True):
            for reply, chance in replies.items():
                if reply[: len(start)] == start != reply:
                    row[reply[len(start)]] += chance
        return [{token: each / row.total() for token, each in row.items()} for row in rows]

    likeliest.passes = 0
    return likeliest


def call(name, opening=SMOLLM3.openings[0]):
    return f'{opening}{name}", "arguments": {{}}}}'


NAMES = ["get_time", "get_tide", "find", "find_all", "查天气"]


@pytest.mark.parametrize(
    ("replies", "name", "tools", "no_tool"),
    [
        (
            {call("get_time"): 0.3, call("get_tide"): 0.25, call("find"): 0.45},
            "get_time",
            [0.3, 0.25, 0.45, 0, 0],
            0,
        ),
        ({call("find"): 0.4, call("find_all"): 0.6}, "find_all", [0, 0, 0.4, 0.6, 0], 0),
        ({call("get_times"): 0.7, call("查天气"): 0.3}, "get_times", [0, 0, 0, 0, 0.3], 0),
        ({call(r"\u67e5\u5929\u6c14"): 0.8, call("查天气"): 0.2}, "查天气", [0, 0, 0, 0, 1], 0),
        ({"No.": 0.6, call("find"): 0.4}, None, [0, 0, 0.4, 0, 0], 0.6),
        ({"No.": 0.45, call("find"): 0.55}, "find", [0, 0, 0.55, 0, 0], 0.45),
        ({"No.": 0.3, "Hi.": 0.3, call("find"): 0.4}, "find", [0, 0, 0.4, 0, 0], 0.6),
        ({call("find", SMOLLM3.openings[1]): 0.6, call("find"): 0.4}, "find", [0, 0, 1, 0, 0], 0),
        ({call("find", '<tool_call>{"name":"'): 0.9, "No.": 0.1}, "find", [0, 0, 0.9, 0, 0], 0.1),
        ({"<b>Hi</b>": 0.8, call("find"): 0.2}, None, [0, 0, 0.2, 0, 0], 0.8),
    ],
)
def test_the_choice_is_the_greedy_one_and_no_probability_is_changed(
    words, replies, name, tools, no_tool
):
    starts = {words.encode(start): each for each in NAMES for start in SMOLLM3.starts(each)}
    [read] = choose(table(words, replies), words, SMOLLM3, [(0,)], starts)
    assert read["name"] == name
    assert [*read["tools"], read["no_tool"]] == pytest.approx([*tools, no_tool], abs=1e-3)


@pytest.mark.parametrize(
    "form",
    [
        CallFormat(("<tool_call>\n<function=",), ">\n"),
        CallFormat(("[TOOL_CALLS]",), "[A"),
        CallFormat(('{"name": "',), '",'),
    ],
)
def test_other_models_ways_to_start_a_call(words, form):
    starts = {words.encode(form.starts(name)[0]): name for name in NAMES}
    model = table(words, {form.starts("find")[0]: 0.5, form.starts("find_all")[0]: 0.3, "No": 0.2})
    [read] = choose(model, words, form, [(0,)], starts)
    assert (read["name"], read["tools"][2:4], read["no_tool"]) == ("find", [0.5, 0.3], 0.2)


@given(st.text("ab ", min_size=1, max_size=30), st.text("ab ", max_size=30))
def test_guessing_never_changes_a_reply(words, reply, examples):
    tokens = (
        each for _, each in generate(table(words, {reply: 1}), {0: (0,)}, 0, words.encode(examples))
    )
    assert words.decode(islice(tokens, len(reply))) == reply


def test_a_reply_that_can_be_guessed_takes_few_passes(words):
    model = table(words, {(reply := call("find_all")): 1})
    wanted = words.encode(reply)
    assert (
        tuple(each for _, each in islice(generate(model, {0: (0,)}, 0, wanted), len(wanted)))
        == wanted
    )
    assert model.passes < len(wanted) / 4


def test_replies_that_share_their_passes_are_those_written_alone(tiny):
    model = EmbeddedModel(max_tokens=12)
    requests = [model.request(f"Question {number}?" * number) for number in range(1, 11)]
    together = model.reply_each(requests)
    alone = [model.reply(replace(request, replay="refresh")) for request in requests]
    assert [reply.content for reply in together] == [reply.content for reply in alone]
    assert {reply.source for reply in model.reply_each(requests)} == {"replayed"}
