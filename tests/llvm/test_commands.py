import os
from pathlib import Path

import pytest

from tfutils.errors import SpecError
from tfutils.llvm.drivers.commands import Command
from tfutils.llvm.hosting.build_logs import log_in_folder


def command(text):
    return Command(text.split(), "/build")


@pytest.mark.parametrize(
    ("text", "program", "sources", "output"),
    [
        ("clang -c src/a.c", "clang", ["src/a.c"], "/build/a.o"),
        ("clang -S a.c", "clang", ["a.c"], "/build/a.s"),
        ("ccache /x/arm-clang++-19 a.cc -oout", "ccache /x/arm-clang++-19", ["a.cc"], "/build/out"),
        ("clang -include b.c -MT c.c a.cc -c", "clang", ["a.cc"], "/build/a.o"),
        ("env CC=/bin/cc clang a.c b.ll c.o", "env CC=/bin/cc clang", ["a.c", "b.ll"], "/build/a.out"),
        ("wrap -I clang -x c a.inc -x none b.o -o opt", "wrap", ["a.inc"], "/build/opt"),
        ("clang -xc-header a.c -xc b.c -objcmt-atomic-property -c", "clang", ["b.c"], "/build/b.o"),
        ("clang -c a.c -o /dev/null", "clang", ["a.c"], "/build/a.c"),
    ],
)  # fmt: skip
def test_what_a_command_reads_and_writes(text, program, sources, output):
    parsed = command(text)
    assert (" ".join(parsed.program), parsed.sources, parsed.output) == (program, sources, output)


@pytest.mark.parametrize(
    "outputs",
    [
        "-o a.o -MD -MT a.o -MF a.d",
        "-oa.o -MMD -MP -MFa.d -MJ a.json",
        "--output=a.o -Wp,-MMD,a.d --serialize-diagnostics a.dia",
        "-Xclang -dependency-file -Xclang a.d -Xclang -MT -Xclang a.o",
        "-Xpreprocessor -MD -Xpreprocessor a.d",
        "-save-temps -ftime-trace=a.json -foptimization-record-file=a.yaml -fmodule-output=a.pcm -S",
    ],
)
def test_no_file_of_the_build_is_named(outputs):
    rewritten = command(f"clang -Oz {outputs} -D -o -Xclang -fno-pch-timestamp -c a.c").writing_object(
        "/s/m.o"
    )
    assert " ".join(rewritten.words) == "clang -Oz -D -o -Xclang -fno-pch-timestamp a.c -c -o /s/m.o"


def test_flags_go_before_the_end_of_the_options():
    assert command("clang -c -- a.c").adding_llvm_flags(["-x1"]).words == (
        "clang",
        "-c",
        "-mllvm",
        "-x1",
        "--",
        "a.c",
    )


def test_an_options_value_does_not_end_the_options():
    assert repr(command("clang -I -- -c a.c").adding(["-Oz"])) == "clang -I -- -c a.c -Oz"


def test_swapping_the_compiler_keeps_the_language():
    assert repr(command("ccache g++ -c a.c").with_compiler(["clang"])) == "clang --driver-mode=g++ -c a.c"
    assert repr(command("cc -c a.c").with_compiler(["clang++"])) == "clang++ --driver-mode=gcc -c a.c"


def test_response_files():
    Path("outer").write_text("-Oz @inner")
    Path("inner").write_text('-c "my file.c"\r\n-o a.o')
    assert Command(["clang", "@outer"]).without_outputs().words == ("clang", "-Oz", "-c", "my file.c")
    Path("inner").write_text("@outer")
    with pytest.raises(SpecError, match="include itself"):
        Command(["clang", "@outer"]).may_ask()


def test_logs_of_different_outputs_have_different_short_names():
    outputs = ["a/b.o", "a_b.o", "a/" * 200 + "b.o", "b/" + "a/" * 200 + "b.o"]
    names = {log_in_folder("logs", command(f"clang -c a.c -o {output}"), None) for output in outputs}
    assert len(names) == 4
    assert all(os.path.dirname(name) == "logs" and len(name) < 200 for name in names)
