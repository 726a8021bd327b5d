import os
import shutil
from pathlib import Path

import pytest

from tfutils.errors import SpecError
from tfutils.llvm.linking.programs import program_names, read_program
from tfutils.llvm.linking.sizes import size_of
from tfutils.llvm.linking.steps import link_template, relocated

SOURCES = {
    "main.c": "int one(int), two(int), outside(int), bare(void);\n"
    "int main(int n, char **v) { return one(n) + two(n) + outside(n) + bare() + sizeof TEXT == 0; }",
    "one/same.c": "int one(int x) { return x * 7; } int unused(int x) { return x / 3; }",
    "two/same.c": "int two(int x) { return x * 9; }",
    "whole.c": 'int puts(const char *); __attribute__((constructor)) void hello(void) { puts("whole"); }',
    "outside.c": "int outside(int x) { return x + 1; }",
    "bare.S": ".globl bare\nbare: ret\n",
    "CMakeLists.txt": r"""
        cmake_minimum_required(VERSION 3.20)
        project(example C ASM)
        add_subdirectory(one)
        add_library(whole STATIC whole.c)
        add_library(bare OBJECT bare.S)
        add_library(outside SHARED outside.c)
        set_target_properties(outside PROPERTIES VERSION 1.2 SOVERSION 1)
        add_executable(my.app main.c)
        set_target_properties(my.app PROPERTIES OUTPUT_NAME tool RUNTIME_OUTPUT_DIRECTORY bin)
        target_compile_definitions(my.app PRIVATE "TEXT=\"a $ b\"")
        target_link_libraries(my.app parts bare outside -Wl,--whole-archive whole -Wl,--no-whole-archive)
        target_link_options(my.app PRIVATE -Wl,--gc-sections,-Map,tool.map -Wl,--thinlto-cache-dir=cache
                            "SHELL:-Xlinker --dependency-file -Xlinker tool.d")
        add_custom_command(TARGET my.app POST_BUILD COMMAND ${CMAKE_COMMAND} -E touch after)
    """,
    "one/CMakeLists.txt": "add_library(parts STATIC same.c ../two/same.c)",
    "meson.build": """
        project('example', 'c')
        parts = static_library('parts', 'one/same.c', 'two/same.c', 'bare.S')
        outside = shared_library('outside', 'outside.c', version: '1.2.0')
        executable('my.app', 'main.c', c_args: '-DTEXT="a $ b"', link_with: [parts, outside],
                   link_whole: static_library('whole', 'whole.c'), link_args: '-Wl,-Map=tool.map')
    """,
}


def configured(run, folder, system, *flags):
    source, build = folder / "the source", folder / "the build"
    for name, text in SOURCES.items():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_text(text)
    tools = ["env", "CC=clang-22", "AR=llvm-ar-22", f"CFLAGS=-Oz {' '.join(flags)}", "LDFLAGS=-fuse-ld=lld"]
    if system == "meson":
        run([*tools, "meson", "setup", "--buildtype=plain", build, source])
    else:
        generator, _, responses = system.partition("+")
        forced = ["-DCMAKE_NINJA_FORCE_RESPONSE_FILE=1", "-DCMAKE_C_USE_RESPONSE_FILE_FOR_OBJECTS=1"]
        run([*tools, "cmake", "-G", generator, "-S", source, "-B", build, *(forced if responses else [])])
    return build


def snapshot(folder):
    return {path: (path.lstat().st_mtime_ns, path.lstat().st_size) for path in [folder, *folder.rglob("*")]}


def rebuilt(run, program, folder):
    folder.mkdir()
    objects = {}
    for index, step in enumerate(program.compiles):
        objects[step.output] = folder / f"{index}.o"
        run([*step.words, "-o", folder / f"{index}.o", "-MF", folder / f"{index}.d"], step.directory)
    return linked(run, program.steps, objects, folder)


def linked(run, steps, objects, folder):
    steps = relocated(steps, objects, folder)
    for step in steps:
        run(step.words, step.directory)
    return Path(steps[-1].output)


@pytest.mark.parametrize(
    ("system", "lto"),
    [
        ("Ninja", "-fno-lto"),
        ("Ninja+responses", "-flto=thin"),
        ("Unix Makefiles", "-flto"),
        ("Unix Makefiles+responses", "-fno-lto"),
        ("meson", "-flto=thin"),
    ],
)
def test_a_program_is_linked_as_its_build_links_it(run, tmp_path, system, lto):
    build = configured(run, tmp_path, system, lto)
    before = snapshot(build)
    assert sorted(program_names(build, run)) == ["my.app", "outside"]
    assert read_program(build, None, run) is None
    library = rebuilt(run, read_program(build, "outside", run), tmp_path / "library")
    with pytest.raises(SpecError, match="not built; first run") as error:
        read_program(build, "my.app", run)
    assert snapshot(build) == before

    run(["sh", "-c", str(error.value).partition("first run: ")[2]])
    before = snapshot(build)
    program = read_program(build, "my.app", run)
    assert len(program.compiles) == 5
    ours = rebuilt(run, program, tmp_path / "program")
    assert snapshot(build) == before

    run(["make" if "Makefiles" in system else "ninja"], build)
    assert ours.is_relative_to(tmp_path / "program")
    assert size_of(ours, "clang-22", run) == size_of(program.steps[-1].output, "clang-22", run)
    assert "hello" in size_of(ours, "clang-22", run).functions
    assert library.read_bytes() == (build / library.name).read_bytes()

    before = snapshot(build)
    assert read_program(build, ours.name, run) == program
    assert read_program(build, "liboutside.so", run).name == "outside"
    with pytest.raises(SpecError, match=r"Did you mean 'my\.app'"):
        read_program(build, "myapp", run)
    assert snapshot(build) == before


def test_a_ninja_file_written_by_hand(run, tmp_path):
    for name, text in {"a": "int main(void) { return b(); }", "b": "int b() { return c(); }"}.items():
        (tmp_path / f"{name}.c").write_text(f"int b(void), c(void); {text}")
    (tmp_path / "c.c").write_text("int c(void) { return 0; }")
    (tmp_path / "build.ninja").write_text(
        "rule do\n  command = $line\n"
        + "".join(f"build {x}.o: do {x}.c\n  line = LANG=C clang-22 -c {x}.c -o {x}.o\n" for x in "abc")
        + "build part.o: do c.o\n  line = ld.lld-22 -r c.o -o part.o\n"
        + "build libb.a: do b.o part.o\n  line = rm -f *.a && ar qc libb.a b.o && nice ar q libb.a part.o\n"
        + "build app: do a.o libb.a\n  line = clang-22 a.o -L. -lb -o app > log 2>&1\n"
        + "build note: do app\n  line = cat app -o note # it's no link\n"
    )
    os.symlink(tmp_path, tmp_path / "alias")
    program = read_program(tmp_path / "alias", None, run)
    assert program.name == "app"
    assert [Path(step.output).name for step in program.steps] == ["part.o", "libb.a", "libb.a", "app"]
    run([rebuilt(run, program, tmp_path / "elsewhere")])
    assert not list(tmp_path.glob("*.[oa]"))
    [archive] = (tmp_path / "elsewhere").rglob("libb.a")
    assert run(["ar", "t", archive]).split() == ["b.o", "part.o"]


def test_a_folder_without_a_build(run, tmp_path):
    assert program_names(tmp_path, run) == []
    assert read_program(tmp_path, None, run) is None
    (tmp_path / "compile_commands.json").write_text("[]")
    assert read_program(tmp_path / "compile_commands.json", None, run) is None
    with pytest.raises(SpecError, match="not a CMake or Ninja build folder"):
        read_program(tmp_path, "app", run)


def test_a_template_with_more_objects_than_a_command_holds(run, compiled, tmp_path):
    main = compiled("main.c", "int f(void); int main(void) { return f(); }")
    empty = compiled("empty.c", "")
    shutil.move(compiled("f.c", "int f(void) { return 0; }"), "prebuilt.o")
    objects = {"/b/main.o": main} | {f"/it's {'long/' * 200}{index}.o": empty for index in range(120)}
    step = link_template("clang-22 -fuse-ld=lld {objects} prebuilt.o -Wl,-Map=stray.map -o {output}")
    assert len(relocated([step], objects, tmp_path / "scratch")[0].words) < 10
    run([linked(run, [step], objects, tmp_path / "scratch")])
    assert not (tmp_path / "stray.map").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs {objects}"),
        ("cc a.o -o {output}", "needs {objects}"),
        ("cc {objects}", "needs {output}"),
        ("cc {objects} -o {output}.elf", "needs {output}"),
        ("cc {objects} -o {output} && strip {output}", "without a shell"),
        ("cc '{objects} -o {output}", "no closing quotation"),
    ],
)
def test_bad_templates(text, message):
    with pytest.raises(SpecError, match=message):
        link_template(text)
