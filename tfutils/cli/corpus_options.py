"""The options that `collect`, `compare` and `train` share."""

import argparse
import contextlib
from collections.abc import Iterator
from typing import Any


def add_corpus_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "corpus",
        nargs="+",
        metavar="CORPUS",
        help="a build folder, compile_commands.json, an ml-compiler-opt corpus, or source, .ll or .bc files",
    )
    parser.add_argument(
        "--compiler", metavar="CC", help="use this compiler (default: the corpus's, or clang)"
    )
    parser.add_argument(
        "--flags", action="append", default=[], help="add these flags, such as '-Oz -Iinclude'"
    )
    parser.add_argument(
        "--drop-flag",
        action="append",
        default=[],
        metavar="FLAG",
        help="leave out the corpus's flags that begin so",
    )
    parser.add_argument(
        "--measure",
        metavar="COMMAND",
        help="prints the cost of the file {}: a number, or lines of FUNCTION VALUE (default: size)",
    )
    parser.add_argument("-j", "--jobs", type=int, metavar="N", help="compilers at once (default: one a core)")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on the workers of this Dask scheduler")


def add_link_options(parser: argparse.ArgumentParser, several: bool = False) -> None:
    parser.add_argument("--link", metavar="COMMAND", help="the link, such as 'clang++ {objects} -o {output}'")
    parser.add_argument(
        "--program",
        action="append" if several else "store",
        metavar="NAME",
        help="a target of the CMake or Ninja build folder (default: its only one)"
        + "; may be repeated" * several,
    )


def joining_flags(words: list[str]) -> list[str]:
    """argparse would take the `-Oz` of `--flags -Oz` for an option of ours."""
    rest = iter(words)
    return [
        f"{word}={next(rest, '')}" if word in ("--flags", "--drop-flag", "--fail-above") else word
        for word in rest
    ]


@contextlib.contextmanager
def corpus_keywords(arguments: argparse.Namespace) -> Iterator[dict[str, Any]]:
    from tfutils.llvm.corpus.building.executors import dask_executor

    same = ("compiler", "measure", "timeout", "max_decisions", "jobs")
    keywords = {name: getattr(arguments, name) for name in same}
    keywords |= {"flags": " ".join(arguments.flags), "seed": arguments.seed or 0, "progress": True}
    keywords["drop_flags"] = arguments.drop_flag
    with dask_executor(arguments.scheduler) if arguments.scheduler else contextlib.nullcontext() as executor:
        yield keywords | {"executor": executor}
