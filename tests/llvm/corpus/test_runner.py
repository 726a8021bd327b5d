import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from compiling import write_script, write_source

from tfutils import ModelEvaluator, read_log
from tfutils.llvm import collect, compare, load_corpus, run
from tfutils.llvm.corpus.building.builds import PLAIN, Settings
from tfutils.llvm.corpus.building.plans import Plan
from tfutils.llvm.corpus.building.runner import Runner
from tfutils.llvm.hosting.host import HostOptions

CPP = """\
int sink(int);
template <class T> struct Box { T v; Box(T x) : v(x) {} ~Box() { sink(v); } T get() { return sink(v) + v; } };
struct Base { virtual int f(int x) { return Box<int>(x).get(); } virtual ~Base() {} };
int use(int x) { Box<char> a(x); Box<long> b(x + 1); Base base; return a.get() + b.get() + base.f(x); }
"""
# The optimiser makes two strings called `str` here, and numbers the second after the front end's names.
RENUMBERED = (
    'int printf(const char *, ...); void f(void) { printf("%d", 1); printf("a b\\n"); printf("c d\\n"); }\n'
)


def odd(features):
    return features["callee_users"] % 2


@pytest.fixture
def parses(monkeypatch, tmp_path):
    """The sources that the front end has been run on alone, in an empty cache."""
    monkeypatch.setenv("TFUTILS_CACHE_DIR", str(tmp_path / "cache"))
    sources, is_current = [], Plan.is_current
    parse = Plan._parse

    def counting(plan, *arguments):
        with monkeypatch.context() as patch:
            patch.setattr(
                Plan, "is_current", lambda plan: sources.append(plan.module.name) or is_current(plan)
            )
            parse(plan, *arguments)

    monkeypatch.setattr(Plan, "_parse", counting)
    return sources


def objects(source, compiler, flags, measure=None):
    """Plainly and under a policy; and whether they came from bitcode."""
    settings = Settings(HostOptions(), measure, keeps_objects=True)
    with ThreadPoolExecutor(1) as thread, Runner(settings, jobs=1, executor=thread) as runner:
        variants = [PLAIN, runner.variant("odd", odd, None, 0)]
        [(module, outcomes)] = runner.build(load_corpus(source, compiler, flags), variants)
        return [outcomes[item].object.read_bytes() for item in variants], bool(
            runner.checked_plan(module).stage
        )


def real_objects(source, compiler, flags):
    command = [compiler, *flags.split(), "-c", os.path.abspath(source), "-o"]
    subprocess.run([*command, "plain.o"], check=True)
    run([*command, "ours.o"], odd)
    return [Path(name).read_bytes() for name in ("plain.o", "ours.o")]


@pytest.mark.parametrize(
    "target", ["x86_64-linux-gnu", "thumbv7m-none-eabi", "wasm32", "arm64-apple-macos11"]
)
@pytest.mark.parametrize(
    ("source", "flags"), [("a.c", "-Oz"), ("b.cc", "-Oz -ffunction-sections"), ("b.cc", "-O2 -g")]
)
def test_objects_from_bitcode_are_the_real_commands(any_clang, target, source, flags):
    Path("b.cc").write_text(CPP)
    flags += f" --target={target}"
    assert objects(source, any_clang, flags) == (real_objects(source, any_clang, flags), True)


def test_a_measure_never_sees_a_renumbered_name(clang):
    Path("a.c").write_text(RENUMBERED)
    real = real_objects("a.c", clang, "-Oz")
    assert objects("a.c", clang, "-Oz")[0] != real
    assert objects("a.c", clang, "-Oz", measure=lambda _: 1)[0] == real


def test_the_real_command_is_used_where_the_split_would_differ(clang):
    script = f'{clang} "$@" || exit'
    script += '\nfor word; do [ "$last" = -o -a -f "$word" ] && echo signed >> "$word"; last=$word; done; :'
    wrapper = str(write_script(Path("clang").absolute(), script))
    built, is_split = objects("a.c", wrapper, "-Oz")
    assert not is_split and built == real_objects("a.c", wrapper, "-Oz") and built[0].endswith(b"signed\n")
    assert not objects("a.c", clang, "-Oz -g -gsplit-dwarf")[1]


def test_the_front_end_runs_once_until_what_it_reads_changes(clang, parses):
    Path("early").mkdir()
    write_source(Path("late/body.h"), 1)
    Path("a.c").write_text("#include <body.h>\n")

    def size():
        with ThreadPoolExecutor(1) as thread:
            options = {"compiler": clang, "flags": "-Oz -Iearly -Ilate", "baselines": False, "jobs": 1}
            return (
                compare("a.c", [odd, None, lambda _: 0], executor=thread, **options).policies[0].total.plain
            )

    first = size()
    assert (size(), parses) == (first, ["a.c"])
    write_source(Path("early/body.h"), 5)
    assert size() > first and parses == ["a.c"] * 2


def test_every_compilation_starts_from_the_saved_state(tf, clang):
    module = tf.Module()
    module.asked = tf.Variable([0], dtype=tf.int64)

    @tf.function(input_signature=[tf.TensorSpec([1], tf.int64, "callee_users")])
    def first_two(callee_users):
        return {"inlining_decision": tf.cast(module.asked.assign_add([1]) + 0 * callee_users <= 2, tf.int64)}

    tf.saved_model.save(module, "policy", first_two)
    sources = [shutil.copy("a.c", f"{name}.c") for name in "bcd"]
    model = ModelEvaluator("policy")
    with ThreadPoolExecutor(1) as thread:
        collect(sources, "out.log", model, compiler=clang, flags="-Oz", executor=thread)
    episodes = [*read_log("out.log"), *run([clang, "-Oz", "-c", *sources], model)]
    assert [episode["inlining_decision"].ravel().tolist() for episode in episodes] == [[1, 1, 0, 0, 0]] * 6


def test_a_model_keeps_its_weights_and_is_sent_once(clang, policy):
    class Sharing(ThreadPoolExecutor):
        def share(self, payload):
            shared.append(payload)
            return payload

    shared, options = [], {"compiler": clang, "flags": "-Oz", "baselines": False}
    sources = ["a.c", write_source(Path("b.c"), 6)]
    model = ModelEvaluator(shutil.copytree(policy, "model"))
    expected = compare(sources, model, **options).policies
    shutil.rmtree("model")
    with Sharing(2) as threads:
        assert compare(sources, model, executor=threads, **options).policies == expected
    assert len(shared) == 1 and expected[0].digest == model.digest
