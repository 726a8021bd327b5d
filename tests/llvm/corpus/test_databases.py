"""Compilation databases as builds write them, through the real compiler."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from compiling import write_program

from tfutils.llvm import compare, load_corpus
from tfutils.notices import say_once


@pytest.fixture(autouse=True)
def nothing_said_yet():
    say_once.cache_clear()


def judged(*commands, **options):
    """The comparison of a database that must build."""
    if commands:
        entries = [{"directory": str(Path.cwd()), "command": command} for command in commands]
        Path("compile_commands.json").write_text(json.dumps(entries))
    before = sorted(Path().rglob("*"))
    with ThreadPoolExecutor(2) as threads:
        comparison = compare(
            options.pop("corpus", "."), lambda _: 1, baselines=False, executor=threads, **options
        )
    assert comparison.failures == [] and sorted(Path().rglob("*")) == before
    return comparison


def total(*commands, **options):
    return judged(*commands, **options).policies[0].total


@pytest.mark.parametrize("is_built", [False, True])
@pytest.mark.parametrize(("compiler", "flags"), [("clang-22", ""), ("clang-22", "-Oz"), ("gcc", "-Oz")])
def test_cmakes_precompiled_headers(clang, tool, compiler, flags, is_built):
    Path("shared.h").write_text("static inline int one(void) { return 1; }\n")
    Path("main.c").write_text("int main(int n, char **v) { return n - one(); }\n")
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(p C)\n"
        "add_executable(p main.c)\nadd_executable(q main.c)\n"
        "target_precompile_headers(p PRIVATE shared.h)\n"
        "target_compile_options(q PRIVATE -include ../shared.h)\n"
    )
    options = [f"-DCMAKE_C_COMPILER={compiler}", "-DCMAKE_C_FLAGS=-O2", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
    subprocess.run([tool("cmake"), "-B", "build", "-GNinja", *options], check=True)
    subprocess.run(["ninja", "-Cbuild", "p"] if is_built else ["true"], check=True)
    options = {"corpus": "build", "compiler": clang, "flags": flags}
    assert len(judged(**options).policies[0].modules) == 2
    assert total(program="p", **options) == total(program="q", **options)


def test_cpp20_modules(clang):
    Path("m.cppm").write_text(
        "export module m; static int g(int x) { return x; } export int f(int x) { return g(x); }"
    )
    Path("u.cc").write_text("import m; int main() { return f(0); }")
    precompile = "clang++-22 -std=c++20 -Oz --precompile m.cppm -o m.pcm"
    subprocess.run(precompile.split(), check=True)
    uses = [
        "clang++-22 -std=c++20 -Oz -c m.pcm -o m.o",
        "clang++-22 -std=c++20 -Oz -fmodule-file=m=m.pcm -c u.cc -o u.o",
    ]
    assert {item.module for item in judged(precompile, *uses).policies[0].modules} == {"m.pcm", "u.cc"}


@pytest.mark.parametrize(
    "command",
    [
        "{} -Oz -Werror a.c other.o gone.s -lm -Wl,-z,now -o prog",
        "{} -Oz -Werror a.c -lm -o prog",
        "{} -Oz -x c -resource-dir . --include empty.c -c a.c -o a.o",
        "{} -Oz --include empty.c a.c -c",
        "{} -Oz -Wa,-adhln=a.lst -c a.c -o a.o",
    ],
)
def test_an_entry_builds_its_source_and_nothing_else(clang, command):
    Path("empty.c").touch()
    assert total(command.format(clang)) == total(f"{clang} -Oz -c a.c")


def test_flags_that_clang_does_not_know_are_dropped_and_reported_once(clang, caplog):
    write_program()
    foreign = "-fconserve-stack -mpreferred-stack-boundary=3 -mrecord-mcount -fsanitize=bounds-strict"
    flags = f"-Os {foreign} -Werror -Wno-maybe-uninitialized -falign-jumps=1 -fno-common"
    comparison = judged(f"gcc {flags} -DA -c a.c", f"gcc {flags} -DB -c b.c", compiler=clang)
    assert caplog.text.count(foreign) == 1 and comparison.setup.notes[0].endswith(foreign)
    assert comparison.policies[0].total == total(f"{clang} -Os -c a.c", f"{clang} -Os -c b.c")
    assert compare(".", compiler=clang, flags="-fconserve-stack").failures


def test_dropping_flags():
    Path("compile_commands.json").write_text(
        json.dumps(
            [{"directory": ".", "command": "clang -g -gdwarf-4 -flto a.c -mllvm -x=1 --sysroot /s -O2 -c"}]
        )
    )
    [module] = load_corpus(".", drop_flags="-g -flto -x= --sysroot", flags="-g1")
    assert repr(module.command) == "clang a.c -O2 -c -g1"


def test_the_placeholders_of_ml_compiler_opt():
    override = ["-cc1", "-Oz", "-fprofile-instrument-use-path={context.module_full_path}.prof"]
    Path("corpus_description.json").write_text(
        json.dumps({"modules": ["a"], "global_command_override": override})
    )
    [module] = load_corpus(".")
    assert f"-fprofile-instrument-use-path={Path.cwd()}/a.bc.prof" in module.command.words


@pytest.mark.parametrize(
    ("original", "flags"),
    [
        ("aarch64-linux-gnu-clang", "--target=aarch64-linux-gnu"),
        ("/opt/arm-none-eabi-gcc -mcpu=cortex-m3 -mthumb", "--target=arm-none-eabi -mcpu=cortex-m3 -mthumb"),
        ("ccache riscv64-linux-gnu-g++-12", "--target=riscv64-linux-gnu -xc++"),
    ],
)
def test_another_compiler_keeps_the_target_and_the_language(clang, original, flags):
    swapped = total(f"{original} -Os -c a.c", compiler=clang)
    assert swapped == total(f"{clang} {flags} -Os -c a.c") != total(f"{clang} -Os -c a.c")


@pytest.mark.parametrize(("level", "is_said"), [("-O2", True), ("-Oz", False)])
def test_a_level_that_bitcode_ignores_is_said_to_be(clang, caplog, level, is_said):
    subprocess.run([clang, level, "-Xclang", "-disable-llvm-passes", "-emit-llvm", "-c", "a.c"], check=True)
    judged(corpus="a.bc", compiler=clang, flags="-Oz")
    assert ("-Oz does not change the level of bitcode" in caplog.text) == is_said
