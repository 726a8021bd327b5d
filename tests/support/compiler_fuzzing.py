"""Fuzz targets for what tfutils.llvm parses. Each ends in a sound result or in one of our errors."""

import contextlib
import io
import json
import shlex
import shutil
import struct
from pathlib import Path

import numpy as np

from tfutils.errors import TFUtilsError
from tfutils.llvm.corpus.loading import load_corpus
from tfutils.llvm.corpus.measures import parse_measurement, reward, total
from tfutils.llvm.drivers import split_program
from tfutils.llvm.drivers.clang import Clang
from tfutils.llvm.drivers.quoting import split_words
from tfutils.llvm.hosting.advisors import ADVISORS
from tfutils.llvm.hosting.host import converse
from tfutils.llvm.hosting.policies import as_decider
from tfutils.llvm.hosting.protocol import Conversation


def corpus(data):
    """Uses the current folder."""
    Path("compile_commands.json").write_bytes(data)
    Path("b").mkdir(exist_ok=True)
    if not Path("clang").exists():
        Path("clang").symlink_to(shutil.which("true"))
    with contextlib.suppress(TFUtilsError):
        modules = load_corpus(".", "./clang", "-Oz")
        assert len({module.name for module in modules}) == len(modules)
        for module in modules:
            check_writes_only_our_object(module.command)


def command(data):
    text = data.decode(errors="surrogateescape")
    with contextlib.suppress(TFUtilsError):
        words = split_words(text, "the command")
        assert "$" in text or "`" in text or words == shlex.split(text)
        kind, length = split_program(words)
        # Whatever the text names, only a program that does nothing is ever asked about it.
        parsed = (kind or Clang)(["true"], words[length:], "/")
        if parsed.generates_code():
            assert all(part.output.startswith("/") for part in parsed.per_source())
            check_writes_only_our_object(parsed)


def check_writes_only_our_object(parsed):
    rewritten = parsed.writing_object("/scratch/m.o")
    assert [argument for argument in rewritten.arguments if argument[0] in ("-o", "-MF")] == [
        ("-o", "/scratch/m.o")
    ]


def measurement(data):
    with contextlib.suppress(TFUtilsError):
        value = total(parse_measurement(data.decode(errors="replace")))
        assert value >= 0 and np.isfinite(np.float32(reward(value, 0)))


def protocol(data):
    for advisor in ADVISORS.values():
        replies = []
        conversation = Conversation(advisor, io.BytesIO(data), replies.append, lambda: None)
        with contextlib.suppress(TFUtilsError):
            episodes = list(converse(conversation, as_decider(lambda _: 1), record=True))
            assert sum(map(len, episodes)) == len(replies)
            for episode in episodes:
                assert (episode[advisor.decision] == 1).all()
                assert (
                    advisor.name != "eviction" or (episode["mask"].reshape(len(episode), -1)[:, 1] == 1).all()
                )


def questions(decision, type="int64_t", features=("mask",)):
    def spec(name, type, size):
        return {"name": name, "port": 0, "type": type, "shape": [size]}

    header = {"features": [spec(name, "int64_t", 2) for name in features], "advice": spec(decision, type, 1)}
    event = b'{"observation":0}\n' + struct.pack("=2q", 0, 1) * len(features) + b"\n"
    return json.dumps(header).encode() + b'\n{"context":"f"}\n' + event * 2 + b'{"context":"g"}\n' + event


LINE = "ccache clang++ -O2 -MD -MF a.d -Xclang -MT -Xclang t -DA='\"x y\"' -x c -c b.c -o a.o @flags -- a.cc"
SEEDS = {
    corpus: [
        json.dumps([{"directory": "b", "file": "a.cc", "command": LINE}]).encode(),
        json.dumps(
            [{"directory": "/b", "arguments": ["cc", "-c", name]} for name in ("a.c", "b.c")]
        ).encode(),
        b'{"modules": ["a", "b/a"], "has_thinlto": true, "global_command_override": ["-cc1", "-Oz"]}',
    ],
    command: [LINE.encode(), b"llc-22 -O2 a.ll -o=a.s", b"clang -S a.c b.c c.s --output=x"],
    measurement: [b"12\n", b"f 1\nint g(int) 2.5e3\n", b'{"f": 3, "g": 1e35}'],
    protocol: [questions("inlining_decision"), questions("index_to_evict"), questions("priority", "float")],
}
