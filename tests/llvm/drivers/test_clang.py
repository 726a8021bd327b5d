import os
from pathlib import Path

import pytest
from compiling import write_script

from tfutils.errors import SpecError
from tfutils.llvm.drivers import driver_for
from tfutils.llvm.hosting.launcher import log_in_folder


def command(text):
    return driver_for(text.split(), "/build")


@pytest.mark.parametrize(
    ("text", "program", "sources", "output"),
    [
        ("clang -c src/a.c", "clang", ["src/a.c"], "/build/a.o"),
        ("clang -S a.c", "clang", ["a.c"], "/build/a.s"),
        ("ccache /x/arm-clang++-19 a.cc -oout", "ccache /x/arm-clang++-19", ["a.cc"], "/build/out"),
        ("clang -include b.c -MT c.c a.cc -c", "clang", ["a.cc"], "/build/a.o"),
        ("env CC=/bin/cc clang a.c c.o", "env CC=/bin/cc clang", ["a.c"], "/build/a.out"),
        ("cc -I clang -x c a.inc -x none b.o -o opt", "cc", ["a.inc"], "/build/opt"),
        ("clang -c a.c -outil.o", "clang", ["a.c"], "/build/util.o"),
        ("clang -c a.c -oversion.o -object-file-name=x", "clang", ["a.c"], "/build/version.o"),
        ("clang -c a.c -oobject.o -ooffload.o -objc-isystem/x", "clang", ["a.c"], "/build/offload.o"),
        ("clang -c a.c -objects.o", "clang", ["a.c"], "/build/bjects.o"),
        ("clang -c x.o -fthinlto-index=x.bc -o y.o", "clang", ["x.o"], "/build/y.o"),
        ("llc-22 - -o=a.s", "llc-22", ["-"], "/build/a.s"),
        ("rustc m.rs --crate-name l -C extra-filename=-9 --out-dir d", "rustc", ["m.rs"], "/build/d/l-9"),
        ("ld.lld a.o -o prog", "ld.lld", [], "/build/prog"),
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
        "-outil.o -Wa,-adhln=a.lst -Wa,--MD,a.d -Xassembler -alh=a.lst",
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
    assert command("clang -c -- a.c").with_llvm_flags(["-x1"]).words == (
        "clang",
        "-c",
        "-mllvm",
        "-x1",
        "--",
        "a.c",
    )


def test_an_options_value_does_not_end_the_options():
    assert repr(command("clang -I -- -c a.c").adding(["-Oz"])) == "clang -I -- -c a.c -Oz"


def test_only_the_listing_is_taken_from_the_assemblers_flags():
    assert repr(command("clang -Wa,--noexecstack,-al=a.lst,-g a.c").without_outputs()) == (
        "clang -Wa,--noexecstack,-g a.c"
    )


def test_the_values_of_unlisted_options_are_not_sources(clang):
    Path("forced.c").touch()
    parsed = driver_for([clang, "-x", "c", "-resource-dir", ".", "--include", "forced.c", "a.c", "-c"])
    assert parsed.sources == ["a.c"]
    assert parsed.only("a.c").words == parsed.words


def test_a_wrapper_is_asked_what_it_is_and_other_programs_are_refused(clang):
    wrapper = write_script(Path("wrapper").absolute(), f'exec {clang} "$@"')
    assert driver_for(["nice", wrapper, "a.c", "-c"]).program == ("nice", str(wrapper))
    with pytest.raises(SpecError, match="not a compiler's command"):
        driver_for(["cat", "a.c"])


def test_response_files():
    Path("outer").write_text("-Oz @inner")
    Path("inner").write_text('-c "my file.c"\r\n-o a.o')
    assert driver_for(["clang", "@outer"]).without_outputs().words == ("clang", "-Oz", "-c", "my file.c")
    Path("inner").write_text("@outer")
    with pytest.raises(SpecError, match="include itself"):
        driver_for(["clang", "@outer"]).may_ask()


def test_logs_of_different_outputs_have_different_short_names():
    outputs = ["a/b.o", "a_b.o", "a/" * 200 + "b.o", "b/" + "a/" * 200 + "b.o"]
    names = {log_in_folder("logs", command(f"clang -c a.c -o {output}"), "log") for output in outputs}
    assert len(names) == 4
    assert all(os.path.dirname(name) == "logs" and len(name) < 200 for name in names)


@pytest.mark.parametrize(
    ("flags", "level"),
    [
        ("", ""),
        ("-O2 -Oz", "-Oz"),
        ("-O0 -ObjC", "-O0"),
        ("-Os -Xlinker -O2", "-Os"),
        ("--optimize=3", "-O3"),
    ],
)
def test_the_last_level_counts(flags, level):
    assert command(f"clang -c a.c {flags}").level == level


def test_the_linker_is_looked_up_once(clang, tool, tmp_path):
    tool("ld.lld-22")
    wrapper = write_script(tmp_path / "clang", f'echo "$*" >> calls; exec {clang} "$@"')
    link = driver_for([wrapper, "-flto=thin", "-fuse-ld=lld", "a.c"])
    link.asking([], True, str(tmp_path))
    assert link.llvm_version() == 22
    assert Path("calls").read_text().count("-###") == 1
