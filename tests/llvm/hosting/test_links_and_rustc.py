"""Commands other than a plain compile that generate code: LTO links, distributed ThinLTO, and rustc."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest
from compiling import TFUTILS, text_size, write_program, write_script

from tfutils import read_log
from tfutils.errors import CompilerError
from tfutils.llvm import run


def always(features):
    return 1


@pytest.fixture
def bitcode(tool):
    """`bitcode(compiler, flag)` gives main.o, a.o and b.o, with every call left for the link."""

    def compile_all(compiler, flag):
        tool(compiler.replace("clang", "ld.lld"))
        sources = write_program()
        run([compiler, "-Oz", flag, "-c", *sources], lambda _: 0)
        return [str(Path(source).with_suffix(".o")) for source in sources]

    return compile_all


@pytest.mark.parametrize(("flag", "modules"), [("-flto=thin", 3), ("-flto", 1)])
@pytest.mark.parametrize("form", ["objects", "archive", "thin archive", "library"])
def test_a_link_is_hosted_by_what_its_inputs_hold(clang, bitcode, flag, modules, form):
    main, *others = bitcode(clang, flag)
    subprocess.run([clang, "-Oz", "-c", "main.c"] if form != "objects" else ["true"], check=True)
    subprocess.run(["llvm-ar-22", "rcT" if form == "thin archive" else "rc", "libx.a", *others], check=True)
    inputs = {"objects": others, "library": ["-L.", "-lx"]}.get(form, ["libx.a"])
    link = [clang, "-fuse-ld=lld", main, *inputs, "-o"]
    episodes = run([*link, "eager"], always)
    assert len(episodes) == min(modules, 3 if form == "objects" else 2)
    assert all(episode.context.startswith("eager#") for episode in episodes)
    run([*link, "lazy"], lambda _: 0)
    assert text_size("eager") != text_size("lazy")
    subprocess.run(["./eager"], check=True)


@pytest.mark.parametrize("flag", ["-flto=thin", "-flto"])
def test_the_heuristic_and_call_sites_of_a_link(any_clang, bitcode, flag):
    link = [any_clang, "-fuse-ld=lld", *bitcode(any_clang, flag), "-o", "prog"]
    episodes = run(link, call_sites=True)
    seen = {
        (callee.partition(b".")[0], blocks, decision)
        for episode in episodes
        for callee, blocks, decision in zip(
            *(
                episode[name].ravel().tolist()
                for name in ("callee", "callee_basic_block_count", "inlining_default")
            ),
            strict=True,
        )
    }
    assert (b"twice", 1, 1) in seen and all(blocks > 0 for _, blocks, _ in seen)


def test_what_hosting_changes_is_said_once(cli, clang, bitcode, policy):
    for flag, words in (("-flto=thin", "one job at a time"), ("-flto", "another inliner")):
        done = cli("run", "--model", policy, "--", clang, "-fuse-ld=lld", flag, *bitcode(clang, flag))
        assert done.returncode == 0 and done.stderr.count(words) == 1 and done.stderr.count("\n") == 1


def test_lld_itself(clang, bitcode):
    episodes = run(
        ["ld.lld-22", "-shared", *bitcode(clang, "-flto=thin"), "-o", "x.so"], include_default=True
    )
    assert [episode.context for episode in episodes] == ["x.so#0", "x.so#1", "x.so#2"]


def test_registers_are_allocated_in_the_link(cli, clang, bitcode, caplog):
    objects = bitcode(clang, "-flto")
    link = [clang, "-O2", "-flto", "-fuse-ld=lld", "-shared", "-o", "x.so"]
    for inputs in (objects[1:], ["-fPIC", "a.c"]):
        episodes = run([*link, *inputs], lambda features: features["li_size"], advisor="priority")
        assert "crowded_1" in [episode.context for episode in episodes]
    assert run([clang, "-O2", "-flto", "-c", "a.c"], always, advisor="priority") == []
    assert "only if the link is hosted too" in caplog.text


def test_an_lto_link_in_another_linker_is_refused(clang, bitcode):
    with pytest.raises(CompilerError, match="add -fuse-ld=lld"):
        run([clang, "-flto", "-fuse-ld=bfd", *bitcode(clang, "-flto")], always)


def test_distributed_thinlto(cli, clang, bitcode):
    objects = bitcode(clang, "-flto=thin")
    subprocess.run([clang, "-fuse-ld=lld", "-Wl,--thinlto-index-only", *objects], check=True)
    done = cli(
        "run", "--log", "a.log", "--", clang, "-O2", "-c", "a.o", "-fthinlto-index=a.o.thinlto.bc", "-on.o"
    )
    assert done.returncode == 0, done.stderr
    [episode] = read_log("a.log")
    assert episode.context == "a.o" and len(episode) > 0


RUST = """\
fn scale(x: usize, n: usize) -> usize { (0..n).map(|i| std::hint::black_box(x * i)).sum() }
fn main() { println!("{}", scale(std::env::args().count(), 4) + scale(2, 3)); }
#[test] fn scales() { assert_eq!(scale(1, 4), 6); }
"""


@pytest.mark.parametrize("flags", [["-O"], ["-C", "opt-level=z", "-Ccodegen-units=16", "-Cincremental=inc"]])
def test_rustc(tool, flags):
    Path("m.rs").write_text(RUST)
    [episode] = run([tool("rustc"), *flags, "m.rs"])
    assert episode.context == "m.rs" and set(episode["inlining_default"].ravel()) == {0, 1}
    assert subprocess.check_output(["./m"]) == b"12\n"
    size = text_size("m")
    run(["rustc", *flags, "m.rs"], lambda _: 0)
    assert text_size("m") != size and not Path("inc").exists()


def test_cargo_builds_through_a_wrapper_and_notices_the_model(tool, policy, tmp_path):
    model = Path(subprocess.run(["cp", "-r", policy, "my model"], check=True).args[-1]).absolute()
    Path("src").mkdir()
    Path("src/main.rs").write_text(RUST)
    Path("Cargo.toml").write_text('[package]\nname = "demo"\nversion = "0.1.0"\nedition = "2021"\n')
    launcher = shlex.join([*TFUTILS, "run", "--model", str(model), "--log", f"{tmp_path}/logs/", "--"])
    wrapper = write_script(Path("wrapper").absolute(), f'exec {launcher} "$@"')

    def cargo(action):
        words = [tool("cargo"), action, "--release", "--offline"]
        done = subprocess.run(
            words, env=os.environ | {"RUSTC_WRAPPER": str(wrapper)}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    assert cargo("build").count("one codegen unit") == 1
    assert len(next(read_log("logs"))) > 0
    assert "Compiling" not in cargo("build")
    (model / "saved_model.pb").touch()
    assert "Compiling" in cargo("build")
    assert "1 passed" in cargo("test")
