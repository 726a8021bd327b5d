import pickle

import pytest

from tfutils.errors import CompilerError
from tfutils.llvm.linking.demangling import demangled
from tfutils.llvm.linking.estimate import estimate
from tfutils.llvm.linking.sizes import size_of

SECTIONS = ("-ffunction-sections", "-fdata-sections")
LINKS = {
    "x86_64-linux-gnu": "-Wl,-e,main,--gc-sections,--unresolved-symbols=ignore-all",
    "thumbv7m-none-eabi": "-Wl,-e,main,--gc-sections,--unresolved-symbols=ignore-all",
    "aarch64_be-linux-gnu": "-Wl,-e,main,--gc-sections,--unresolved-symbols=ignore-all",
    "arm64-apple-macos11": "-Wl,-dead_strip,-undefined,dynamic_lookup",
    "x86_64-apple-macos11": "-Wl,-dead_strip,-undefined,dynamic_lookup",
    "x86_64-w64-mingw32": "-Wl,-e,main,--gc-sections,-Xlink=-force:unresolved",
    "wasm32": "-Wl,--no-entry,--export=__main_argc_argv,--export=__wasm_call_ctors",
}
COMMON = """
#define KEEP __attribute__((noinline))
extern volatile int sink; extern const char *volatile text;
KEEP inline int shared(int x) { text = "in both objects"; return sink * x; }
KEEP static int local(int x) { return sink + x * FACTOR; }
"""
MAIN = """
int used(int); volatile int sink; const char *volatile text; int writable[500] = {1};
KEEP static void early() { sink = 5; }
__attribute__((constructor)) static void construct() { early(); sink = 6; }
int main(int n, char **) { return shared(n) + local(n) + used(n) + writable[n]; }
"""
LIBRARY = """
extern const char table[1000] = {1}, dead_table[3000] = {2};
KEEP static int pointed_at(int x) { return sink - x; }
int (*pointer)(int) = pointed_at;
int used(int x) { return shared(x) + local(x) + table[x] + pointer(x); }
KEEP static int only_for_dead(int x) { return sink ^ x; }
int dead(int x) { text = "a string that nothing uses"; return only_for_dead(x) + dead_table[x]; }
"""
LIVE = {"_Z6sharedi", "_ZL5locali", "_Z4usedi", "_ZL10pointed_ati", "_ZL5earlyv", "_ZL9constructv"}


def objects_for(compiled, target, *flags):
    flags = (f"--target={target}", "-fno-exceptions", *flags)
    return [
        compiled(f"{target}-main.cc", COMMON + MAIN, "-DFACTOR=3", *flags),
        compiled(f"{target}-library.cc", COMMON + LIBRARY, "-DFACTOR=77777", *flags),
    ]


@pytest.mark.parametrize("target", LINKS)
def test_objects_a_link_and_its_estimate(run, compiled, target):
    objects = objects_for(compiled, target, *SECTIONS, "-g")
    main, library = (size_of(path, "clang-22", run) for path in objects)
    assert 4000 < library.parts["constants"] < 4200
    assert main.parts["constants"] < 100
    assert 0.7 * library.parts["code"] < sum(library.functions.values()) <= library.parts["code"]

    run(
        [
            "clang-22",
            f"--target={target}",
            "-fuse-ld=lld",
            "-nostdlib",
            LINKS[target],
            *objects,
            "-o",
            "a.out",
        ]
    )
    real, guess = size_of("a.out", "clang-22", run), estimate(objects, "clang-22", run)
    for size in (main, library, real, guess):
        assert list(size.parts) == ["code", "constants", "unwind", "other"]
        assert sum(size.parts.values()) == size.total
        assert pickle.loads(pickle.dumps(size)) == size
    assert guess.functions.keys() - {"main", "__main_argc_argv"} == LIVE
    assert guess.functions["_ZL5locali"] == main.functions["_ZL5locali"] + library.functions["_ZL5locali"]
    assert guess.functions["_Z6sharedi"] == main.functions["_Z6sharedi"]
    for name in LIVE:
        linked = real.functions[demangled(name) if target == "wasm32" else name]  # wasm-ld demangles
        assert 0 <= linked - guess.functions[name] < 8  # padding, where symbols have no size
    assert 1016 <= guess.parts["constants"] <= 1032  # the table, and a string that COFF keeps twice
    assert 1016 <= real.parts["constants"] < 1200


@pytest.mark.parametrize("clang", ["clang-19", "clang-22"])
@pytest.mark.parametrize(
    "flags", [["-c"], [], ["-shared", "-fPIC"], ["-s"], ["-c", "--target=thumbv7m-none-eabi"]]
)
def test_the_total_of_elf_is_that_of_llvm_size(run, tmp_path, clang, flags):
    (tmp_path / "e.cc").write_text("int main(int n, char **) { try { throw n; } catch (int) { return 0; } }")
    run([clang, "--driver-mode=g++", *flags, "e.cc", "-o", "out"])
    size = size_of("out", clang, run)
    assert size.total == int(run(["llvm-size-22", "out"]).splitlines()[1].split()[0])
    assert size.parts["unwind"] > 0
    assert (size.parts["other"] > 0) == ("-c" not in flags)


def test_aliases_count_once(run, compiled):
    path = compiled("a.c", 'int f(int x) { return x * 3; } int other(int) __attribute__((alias("f")));')
    size = size_of(path, "clang-22", run)
    assert size.functions == {"f": size.parts["code"]}


def test_what_has_no_size(run, compiled, tmp_path):
    with pytest.raises(CompilerError, match="is bitcode"):
        size_of(compiled("lto.c", "int x;", "-flto"), "clang-22", run)
    run(["llvm-ar-22", "qc", "lib.a", compiled("b.c", "int x;")])
    for name, message in {
        "lib.a": "is an archive",
        "b.c": "not recognized",
        "absent": "No such file",
    }.items():
        with pytest.raises(CompilerError, match=message):
            size_of(name, "clang-22", run)


def test_demangling():
    names = {"_Z4usedi": "used(int)", "main": "main", "-odd name": "-odd name", "_Zx": "_Zx"}
    assert {name: demangled(name) for name in names} == names


def test_an_estimate_for_several_targets_is_their_sum(run, compiled):
    arm, wasm = (objects_for(compiled, target) for target in ("thumbv7m-none-eabi", "wasm32"))
    totals = [estimate(objects, "clang-22", run).total for objects in (arm, wasm, arm + wasm)]
    assert totals[0] + totals[1] == totals[2]


def test_the_roots_of_an_estimate(run, compiled):
    def kept(*objects):
        return estimate(objects, "clang-22", run).functions

    library = compiled("l.c", "int a() { return 1; } int b() { return 2; } int c() { return 3; }", *SECTIONS)
    first, second = (compiled(f"{x}.c", f"int {x}(); int main() {{ return {x}(); }}") for x in "ab")
    apart = compiled("d.c", "int d() { return 4; }")
    hidden = compiled("h.c", "int h() { return 5; }", "-fvisibility=hidden")
    assert kept(library).keys() == {"a", "b", "c"}
    assert kept(library, library) == kept(library)
    assert kept(first, library).keys() == {"main", "a"}
    assert kept(first, second, library).keys() == {"main", "a", "b"}
    assert kept(first, second, library)["main"] == 2 * kept(first, library)["main"]
    assert kept(first, library, apart, hidden).keys() == {"main", "a", "d", "h"}


def test_an_estimate_of_firmware_follows_the_vector_table(run, compiled, tmp_path):
    startup = """
        int main(void); void reset(void) { main(); } __attribute__((weak)) void tick(void) { for (;;); }
        __attribute__((used, section(".isr_vector"))) static void (*const vectors[])(void) = {reset, tick};"""
    main = (
        "volatile int n; void tick(void) { n += 3; } void dead(void) { n = 1; } int main(void) { return n; }"
    )
    flags = ("--target=thumbv7m-none-eabi", *SECTIONS)
    objects = [compiled("startup.c", startup, *flags), compiled("main.c", main, *flags)]
    (tmp_path / "script").write_text("ENTRY(reset) SECTIONS { .isr_vector : { KEEP(*(.isr_vector)) } }")
    run(["ld.lld-22", "--gc-sections", "-Tscript", *objects, "-o", "firmware"])
    guess = estimate(objects, "clang-22", run)
    assert guess.functions == size_of("firmware", "clang-22", run).functions
    assert guess.functions.keys() == {"reset", "tick", "main"}


@pytest.mark.parametrize("kind", ["-pie", "-shared"])
def test_an_estimate_counts_unwind_and_dynamic_tables(run, compiled, kind):
    text = """#include <map>\n#include <string>
        std::map<std::string, std::string> NAME_map;
        int NAME(int n, char **words) { return NAME_map[words[n]].append(words[0]).size(); }"""
    names = ["main", "unused"] if kind == "-pie" else ["one", "two"]
    flags = (*SECTIONS, "-fPIC") if kind == "-shared" else SECTIONS
    objects = [compiled(f"{name}.cc", text.replace("NAME", name), *flags) for name in names]
    empty = compiled("empty.cc", "int main() {}" if kind == "-pie" else "", *flags)
    link = ["clang++-22", kind, "-fuse-ld=lld", "-Wl,--gc-sections,--undefined=_Z6unusediPPc"]
    run([*link, *objects, "-o", "real"])
    run([*link, empty, "-o", "empty"])
    real, start_up = (size_of(name, "clang-22", run) for name in ("real", "empty"))
    guess = estimate(objects, "clang-22", run)
    for part in ("code", "unwind", "other"):
        assert guess.parts[part] == pytest.approx(real.parts[part] - start_up.parts[part], rel=0.15)
