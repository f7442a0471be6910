"""The `toolkit` command. Each subcommand imports its part when it runs, so `--help` is instant."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from toolkit import __version__
from toolkit.util.errors import ToolkitError
from toolkit.util.language import LANGUAGES


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a Windows pipe cannot encode every answer
            stream.reconfigure(errors="backslashreplace")
    parser = _parser()
    ours, for_jupyter = _split(list(sys.argv[1:] if arguments is None else arguments))
    options = parser.parse_args(ours, argparse.Namespace(for_jupyter=for_jupyter))
    try:
        return int(options.run(options) or 0)
    except (ToolkitError, OSError) as error:
        print(f"toolkit: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("toolkit: interrupted.", file=sys.stderr)
        return 130


def _split(words: list[str]) -> tuple[list[str], list[str]]:
    """After `lab`, the first option that is not ours begins JupyterLab's, values and all."""
    if words[:1] == ["lab"]:
        for position, word in enumerate(words):
            is_ours = word.partition("=")[0] in ("--copy-only", "--language", "-h", "--help")
            if word.startswith("-") and not is_ours:
                return words[:position], [word for word in words[position:] if word != "--"]
    return words, []


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="toolkit", description="Learn and test LLM tool calling.")
    parser.add_argument("--version", action="version", version=f"toolkit-lab {__version__}")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")

    def command(name: str, run: object, text: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        added.set_defaults(run=run)
        return added

    lab = command("lab", _lab, "Copy the lessons to a folder and open them in JupyterLab.")
    lab.epilog = "Any further options, such as --no-browser or --port 8899, go to JupyterLab."
    lab.add_argument("folder", nargs="?", type=Path, help="default: toolkit-lessons")
    lab.add_argument("--language", choices=LANGUAGES, help="default: TOOLKIT_LANGUAGE, or en")
    lab.add_argument("--copy-only", action="store_true", help="do not start JupyterLab")

    demo = command("demo", _demo, "Run an agent and a comparison on the live model.")
    demo.add_argument("--model", help="such as deepseek:NAME (default: the embedded model)")

    _add_eval_options(command("eval", _eval, "Score tools on cases, and fail if they regress."))

    serve = command("serve", _serve, "Offer the embedded model as a Chat Completions endpoint.")
    serve.add_argument("--host", default="127.0.0.1", help="0.0.0.0 lets other machines in")
    serve.add_argument("--port", type=int, default=8080)
    serve.add_argument("--api-key", help="the key that clients must send (default: a random one)")
    serve.add_argument("--model", help="local:<path or repo/file.gguf>")

    grade = command("grade", _grade, "Mark a folder of notebooks. This runs the students' code.")
    grade.add_argument("folder", type=Path, help="or a zip file, as from Canvas or Moodle")
    grade.add_argument("-o", "--output", type=Path, default=Path("grades.csv"))
    grade.add_argument(
        "--time-limit", type=float, default=120, help="seconds for a notebook's code"
    )
    grade.add_argument("--model-limit", type=float, default=1200, help="seconds for its model")
    grade.add_argument(
        "--exercises", type=Path, action="append", default=[], help="your own .py file"
    )
    grade.add_argument("--pass-keys", action="store_true", help="let notebooks see your API keys")

    handout = command("handout", _handout, "Write a wheel with no solutions or hidden cases.")
    handout.add_argument("folder", nargs="?", type=Path, default=Path())

    cache = command(
        "cache", _cache, "Show the size of your recordings, or clear, export or load them."
    )
    actions = cache.add_subparsers(dest="action")
    actions.add_parser("size", help="count them (the default)")
    actions.add_parser("clear", help="delete them all")
    export = actions.add_parser("export", help="write a notebook's or a comparison's to one file")
    export.add_argument("file", type=Path, help="the file to write, such as class.jsonl")
    export.add_argument(
        "sources", type=Path, nargs="*", help="notebooks, which are run, or saved comparisons"
    )
    actions.add_parser("load", help="add an exported file's").add_argument("file", type=Path)
    return parser


def _add_eval_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The exit code is 0 if passed, 1 if regressed, and 2 if it could not judge."
    add = parser.add_argument
    add("tools", help='definitions (a file or folder), module:name, "mcp:COMMAND" or an MCP URL')
    add("cases", type=Path, help="a file of cases")
    add("--against", metavar="TOOLS", help="the version to compare with")
    add("--min-accuracy", type=float, metavar="SHARE", help="fail below this, such as 0.8")
    add("--model", help="such as deepseek:NAME (default: TOOLKIT_MODEL, or the embedded model)")
    add("--base-url", metavar="URL", help="your own server")
    for name, text in [
        ("--system", "the system prompt"),
        ("--against-system", "the system prompt to compare with"),
        ("--junit", "write the checks as JUnit XML"),
        ("--recordings", "replay the answers in this file, and add new ones to it"),
    ]:
        add(name, type=Path, metavar="FILE", help=text)
    reports = "write .html, .md, .xlsx or .csv; may be repeated"
    add("--report", type=Path, action="append", default=[], metavar="FILE", help=reports)
    add("--dry-run", action="store_true", help="give the requests, tokens and price; ask nothing")
    add("--budget", type=int, metavar="TOKENS", help="stop before spending more")
    add("--pass-env", action="append", default=[], metavar="NAME", help="give it to an MCP server")
    add("--instructions", action="store_true", help="send an MCP server's as the system prompt")
    add("--temperature", type=float, help="as in chat_model")
    add("--method", choices=["auto", "generate"], help="as in compare")
    for name in ("--repeats", "--orders", "--seed", "--concurrency"):
        add(name, type=int, metavar="N", help="as in compare")


def _eval(options: argparse.Namespace) -> int:
    from toolkit.experiments.command import eval_command

    return eval_command(options)


def _lab(options: argparse.Namespace) -> int:
    from toolkit.course.lab import lab

    if options.language:
        os.environ["TOOLKIT_LANGUAGE"] = options.language  # JupyterLab's kernels inherit it.
    return lab(options.folder, start=not options.copy_only, jupyter_arguments=options.for_jupyter)


def _demo(options: argparse.Namespace) -> None:
    from toolkit.experiments.demo import demo

    demo(options.model)


def _serve(options: argparse.Namespace) -> None:
    from toolkit.models.embedded.serve import serve

    serve(options.host, options.port, options.api_key, options.model)


def _grade(options: argparse.Namespace) -> None:
    from toolkit.course.grading import grade

    named = ("time_limit", "model_limit", "exercises", "pass_keys")
    grade(options.folder, options.output, **{name: getattr(options, name) for name in named})


def _handout(options: argparse.Namespace) -> None:
    from toolkit.course.handout import handout

    wheel = handout(options.folder)
    print(f'Wrote {wheel}. Students install it with: pip install "{wheel.name}[lab]"')


def _cache(options: argparse.Namespace) -> None:
    from toolkit.models import recordings, sharing
    from toolkit.util.files import keeping_earlier

    if options.action == "clear":
        print(f"Deleted {recordings.clear_cache():,} recordings.")
    elif options.action == "export":
        with keeping_earlier(options.file.expanduser()):
            count = sharing.export_recordings(options.file, options.sources or None)
        print(f"Wrote {count:,} recordings to {options.file}.")
    elif options.action == "load":
        print(f"Loaded {sharing.load_recordings(options.file):,} recordings.")
    else:
        count, size = recordings.cache_size()
        print(f"{count:,} recordings, {size / 1e6:,.1f} MB, in {recordings.folder()}")
