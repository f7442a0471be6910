"""The sets of tools and cases that `improve` and `draft_cases` are measured on."""

import json
import random
from functools import cache

import numpy as np

from toolkit import case_set, load_cases
from toolkit.builtin.embeddings import as_embedder, embed_groups

GROUP, QUERIES = 6, 10
VAGUE = ("shop", "office", "campus_zh")
# Groups 6 to 8 and `hotel` are for trying out prompts, so that these are not.
METATOOL = ("1", "2", "3", "4", "5")


def tools_and_cases(folder, name):
    return metatool(folder, int(name)) if name.isdigit() else vague(name)


def vague(name):
    """Give a shipped set with its vague descriptions, under names that say nothing."""
    each = case_set(name)
    names = {tool.name: f"tool_{'abcdefgh'[place]}" for place, tool in enumerate(each.tools)}
    tools = [
        tool.replace(name=names[tool.name], description=each.vague[tool.name])
        for tool in each.tools
    ]
    return tools, each.cases.assign(expected=each.cases["expected"].map(names))


def metatool(folder, number):
    """Give a group of plugins with their makers' descriptions for humans, and ten queries each."""
    names, chance = groups(folder)[number - 1], random.Random(0)
    tools = [
        {"name": name, "description": plugins(folder)[name]["description_for_human"]}
        for name in names
    ]
    cases = [
        (query, name) for name in names for query in chance.sample(queries(folder)[name], QUERIES)
    ]
    return tools, load_cases(cases)


@cache
def queries(folder):
    cases = load_cases(folder / "metatool" / "all_clean_data.csv").drop_duplicates("query")
    return {name: list(each) for name, each in cases.groupby("expected")["query"]}


@cache
def plugins(folder):
    listed = json.loads((folder / "metatool" / "plugin_info.json").read_text(encoding="utf-8"))
    return {
        each["name_for_model"]: each
        for each in listed
        if len(queries(folder).get(each["name_for_model"], ())) >= QUERIES
    }


@cache
def groups(folder):
    """Take the plugin and five neighbours whose descriptions are most alike, again and again."""
    names = sorted(plugins(folder))
    texts = [[plugins(folder)[name]["description_for_human"]] for name in names]
    vectors = embed_groups(as_embedder("local:english"), texts)
    likeness, left, found = vectors @ vectors.T, list(range(len(names))), []
    for _ in range(8):
        near = [sorted(left, key=lambda other: -likeness[one, other])[:GROUP] for one in left]
        best = max(near, key=lambda group: likeness[np.ix_(group, group)].sum())
        found.append([names[place] for place in sorted(best)])
        left = [place for place in left if place not in best]
    return found
