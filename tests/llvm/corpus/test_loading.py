import json
import os
from pathlib import Path

import pytest

from tfutils.errors import SpecError
from tfutils.llvm import load_corpus


def load(content, **options):
    Path("compile_commands.json").write_text(json.dumps(content))
    return load_corpus(".", **options)


def test_command_and_arguments_mean_the_same():
    entry = {"directory": "build", "file": "../my a.c"}
    [first] = load(
        [entry | {"command": r'cc -DX=\"y\" -c "../my a.c" -o a.o'}], compiler="clang", flags="-Oz -g"
    )
    [second] = load([entry | {"arguments": ["clang", '-DX="y"', "-c", "../my a.c", "-w", "-Oz", "-g"]}])
    assert first.command.words == second.command.words
    assert (first.name, first.source) == ("my a.c", os.path.abspath("my a.c"))
    assert first.command.directory == os.path.abspath("build")


def test_modules_are_distinct():
    lines = [
        "cc -c x/a.c -o 1.o",
        "cc -c x/a.c -o 2.o",
        "cc -DB -c x/a.c",
        "cc -c y/a.c y/b.c",
        "cc -c -x c x/a.c~2",
        "cc -c z.S",
        "cc 1.o",
    ]
    modules = load([{"directory": "/src", "command": line} for line in lines])
    assert [module.name for module in modules] == ["x/a.c", "x/a.c~2", "y/a.c", "y/b.c", "x/a.c~2~2"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([], "no source file"),
        ({"directory": "."}, "expected an array"),
        ([3], "entry 0: expected an object"),
        ([{"command": "cc a.c"}], '"directory" is missing'),
        ([{"directory": ".", "command": 'cc "a.c'}], "no closing quotation"),
        ([{"directory": ".", "command": ""}], "empty"),
        ([{"directory": ".", "arguments": "cc a.c"}], "a list of strings"),
        ([{"directory": "\0", "command": "cc a.c"}], "allowed: a string"),
        ([{"directory": ".", "command": "cc -c", "file": "a.c"}], "does not name"),
        ({"modules": ["gone"], "has_thinlto": False}, "gone.cmd: No such file"),
        ({"modules": ["a"], "global_command_override": ["<UNSPECIFIED>"]}, "not been filled in"),
    ],
)
def test_a_bad_corpus_is_explained(content, message):
    with pytest.raises(SpecError, match=message):
        load(content)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_database_as_editors_save_it(encoding):
    text = json.dumps([{"directory": "/b", "command": "cc -c é.c"}], ensure_ascii=False, indent=2)
    Path("compile_commands.json").write_text(text, encoding, newline="\r\n")
    assert [module.source for module in load_corpus(".")] == ["/b/é.c"]
