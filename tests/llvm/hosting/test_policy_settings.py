"""The keys of output_spec.json that say how a policy is to be run."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from compiling import write_script

from tfutils import Episode, read_log, write_log
from tfutils.errors import DataError, SpecError
from tfutils.llvm import Replay, compare, run
from tfutils.llvm.drivers import driver_for

LIMIT = "size_increase_threshold"
CALLS = 40


def copy_with(policy, **keys):
    shutil.copytree(policy, "policy", dirs_exist_ok=True)
    (entry,) = json.loads((policy / "output_spec.json").read_text())
    Path("policy/output_spec.json").write_text(json.dumps([entry | keys]), "utf-8-sig")
    return "policy"


@pytest.mark.parametrize(
    ("text", "refused"),
    [
        ("clang-22 -Oz -c a.c", ["a.c"]),
        ("clang-22 -Oz a.cc a.c a.m a.mm a.i a.ii", ["a.c", "a.m", "a.i"]),
        ("clang-22 -Oz -c -x c a.cc -x c++ a.c", ["a.cc"]),
        ("clang-22 -Oz -c -xobjective-c -", ["-"]),
        ("clang-22 -O0 -Xclang -O2 -c a.c", ["a.c"]),
        ("clang-22 -Oz -flto=thin -c a.c", ["a.c"]),
        ("clang++-22 -Oz -c a.c", []),
        ("clang++-22 -Oz -c -x c a.c", ["a.c"]),
        ("clang-22 --driver-mode=g++ -Oz -c a.c", []),
        ("./wrapper -Oz -c a.c", []),
        ("clang-22 -Oz -c a.cc -include a.c", []),
        ("clang-22 -cc1 -Oz -emit-obj -main-file-name a.c -x c a.c", ["a.c"]),
        ("clang-22 -cc1 -Oz -emit-obj a.c", ["a.c"]),
        ("clang-22 -cc1 -Oz -emit-obj -x c++ a.c", []),
        ("clang-22 -cc1 -emit-obj -x c a.c", []),
        ("clang-22 -Oz -O0 -c a.c", []),
        ("clang-22 -c a.c", []),
        ("clang-22 -Oz -E a.c", []),
        ("clang-22 -Oz -c a.bc", []),
        ("clang-22 -Oz -flto a.o", []),
    ],
)
def test_which_sources_are_c(clang, text, refused):
    for name in ("a.cc", "a.m", "a.mm", "a.i", "a.ii", "a.bc", "a.o"):
        Path(name).touch()
    write_script(Path("wrapper"), 'exec clang++-22 "$@"')
    assert driver_for(text.split()).optimised_c_sources() == refused


def test_run_refuses_c_before_it_writes(clang, cli, policy):
    only_cxx = copy_with(policy, language="c++")
    shutil.copy("a.c", "first.cc")
    before = set(os.listdir())
    done = cli(
        "run", "--model", only_cxx, "--log", "logs/", "--", clang, "-Oz", "-MD", "-c", "first.cc", "a.c"
    )
    assert done.returncode != 0
    assert all(words in done.stderr for words in ("a.c is", "CMAKE_CXX_COMPILER_LAUNCHER", "tfutils train"))
    with pytest.raises(SpecError, match=r"only for C\+\+"):
        run([clang, "-Oz", "-c", "a.c"], only_cxx)
    assert set(os.listdir()) == before


def test_what_is_let_through(clang, policy):
    only_cxx = copy_with(policy, language="c++")
    subprocess.run([clang, "-Oz", "-Xclang", "-disable-llvm-passes", "-emit-llvm", "-c", "a.c"], check=True)
    assert run(["clang++-22", "-Oz", "-w", "-c", "a.c"], only_cxx)
    assert run([clang, "-Oz", "-c", "a.bc"], only_cxx)
    assert run([clang, "-O0", "-c", "a.c"], only_cxx) == []
    with ThreadPoolExecutor(1) as thread:
        found = compare(["a.c"], only_cxx, compiler=clang, flags="-Oz", baselines=False, executor=thread)
    assert found.policies[0].decisions > 0


@pytest.fixture(scope="module")
def always(tf, save_model):
    def action(callee_users):
        return {"yes": tf.cast(callee_users >= 0, tf.int64)}

    return save_model(action, {"callee_users": tf.int64}, {"inlining_decision": "yes"})


def test_a_module_may_more_than_double(any_clang, always):
    body = "".join(f"x = sink(x + {n});" for n in range(30))
    callers = "".join(f"int f{n}(int x) {{ return big(x) + {n}; }}\n" for n in range(CALLS))
    Path("a.c").write_text(f"int sink(int);\nint big(int x) {{ {body} return x; }}\n{callers}")
    command = [any_clang, "-Oz", "-c", "a.c"]
    (usual,) = run(command, always)
    (between,) = run(command, copy_with(always, **{LIMIT: 4.1}))
    (lifted,) = run(command, copy_with(always, **{LIMIT: 100}), include_default=True)
    assert len(usual) < len(between) < len(lifted) == CALLS
    assert LIMIT not in usual and (lifted[LIMIT] == 100).all()

    built = Path("a.o").read_bytes()
    for name in ("a.log", "a.csv"):
        Path("a.o").unlink()
        write_log(name, lifted)
        run(command, Replay(name))
        assert Path("a.o").read_bytes() == built
    (logged,) = read_log("a.log")
    with pytest.raises(DataError, match="never asked for"):
        run(command, Replay(logged.select(name for name in logged if name != LIMIT)))


@pytest.mark.parametrize(
    ("key", "value"), [(LIMIT, 0.5), (LIMIT, "10"), (LIMIT, True), (LIMIT, 1e300), ("language", "C++")]
)
def test_a_bad_value(clang, policy, key, value):
    with pytest.raises(SpecError, match=rf"output_spec\.json: {key} is .*; allowed"):
        run([clang, "-Oz", "-c", "a.c"], copy_with(policy, **{key: value}))
    assert not Path("a.o").exists()


def test_a_bad_value_in_a_log():
    with pytest.raises(SpecError, match=f"the log to replay: {LIMIT} is nan"):
        Replay(Episode({"inlining_decision": [1], LIMIT: [float("nan")]}))
