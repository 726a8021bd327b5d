import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
from compiling import TFUTILS, text_size, wait_until, write_script, write_source

from tfutils import ModelEvaluator, read_log
from tfutils.errors import CompilerError, SpecError, TFUtilsError
from tfutils.llvm import collect, run


@pytest.fixture
def sources():
    return [str(write_source(Path(f"src/m{salt}.c"), salt)) for salt in range(1, 5)]


@pytest.fixture
def threads():
    with ThreadPoolExecutor(2) as executor:
        yield executor


def contexts(path):
    return [episode.context for episode in read_log(path)]


def always(features):
    return 1


@pytest.fixture(scope="module")
def eager_policy(tf, save_model):
    def action(callee_users):
        return {"out": tf.cast(callee_users > 0, tf.int64)}

    return save_model(action, {"callee_users": tf.int64}, {"inlining_decision": "out"})


def test_a_database_gives_what_the_trainers_parser_reads(cli, tf, any_clang, eager_policy, sources):
    Path("build").mkdir()
    for name in ("m.o", "m.d"):
        Path("build", name).write_text("the build's own")
    words = ["gcc", "-O2", "-MD", "-MF", "m.d", "-o", "m.o", "-c"]
    entries = [
        {"command": shlex.join([*words, f"../{sources[0]}"])},
        {"arguments": [*words, f"../{sources[1]}"]},
    ]
    Path("compile_commands.json").write_text(
        json.dumps([entry | {"directory": "build"} for entry in entries])
    )
    options = ["--model", eager_policy, "--compiler", any_clang, "--flags", "-Oz"]
    done = cli("collect", "compile_commands.json", "-o", "out", *options)
    assert done.returncode == 0, done.stderr
    assert {path.name: path.read_text() for path in Path("build").iterdir()} == dict.fromkeys(
        ["m.o", "m.d"], "the build's own"
    )
    assert not list(Path().glob(".*"))

    # ml-compiler-opt's parser: every feature is a scalar list, and so are these.
    names = ["callee_basic_block_count", "node_count", "inlining_default", "inlining_decision"]
    lists = {name: tf.io.FixedLenSequenceFeature((), tf.int64) for name in names}
    lists["reward"] = tf.io.FixedLenSequenceFeature((), tf.float32)
    for source, record in zip(sources[:2], tf.data.TFRecordDataset("out"), strict=True):
        _, parsed = tf.io.parse_single_sequence_example(record, {}, lists)
        subprocess.run([any_clang, "-Oz", "-c", source, "-o", "plain.o"], check=True)
        [episode] = run([any_clang, "-Oz", "-c", source, "-o", "ours.o"], always, include_default=True)
        reward = 1 - (text_size("ours.o") + 0.01) / (text_size("plain.o") + 0.01)
        assert parsed["reward"].numpy().tolist() == [np.float32(reward)] * len(episode)
        assert all(parsed[name].numpy().tolist() == episode[name].ravel().tolist() for name in names)
    assert reward != 0


@pytest.mark.parametrize("kind", ["cmd", "override", "thinlto", "bitcode"])
def test_corpora_of_bitcode(clang, tool, threads, kind):
    Path("corpus/lib").mkdir(parents=True)
    front = [clang, "-Oz", "-Xclang", "-disable-llvm-passes", "-c", "a.c", "-o", "corpus/lib/a.bc"]
    subprocess.run([*front, "-flto=thin" if kind == "thinlto" else "-emit-llvm"], check=True)
    triple = subprocess.check_output([clang, "-dumpmachine"], text=True).strip()
    words = ["-cc1", "-triple", triple, "-emit-obj", "-Oz", "-dependency-file", "a.d", "-MT", "a.o"]
    description = {"modules": ["lib/a"], "has_thinlto": kind == "thinlto"}
    if kind == "override":
        description["global_command_override"] = ["-Oz", "-c"]
    if kind == "thinlto":
        words.append("-fthinlto-index=elsewhere")
        link = [tool("llvm-lto-22"), "-thinlto-action=thinlink", os.path.abspath("corpus/lib/a.bc")]
        subprocess.run([*link, "-o", "corpus/lib/a.thinlto.bc"], check=True)
    Path("corpus/lib/a.cmd").write_text("\0".join(words))
    Path("corpus/corpus_description.json").write_text(json.dumps(description))
    corpus, flags = ("corpus/lib/a.bc", "-Oz") if kind == "bitcode" else ("corpus", "")
    result = collect(corpus, "out.log", always, compiler=clang, flags=flags, executor=threads)
    assert result.failures == []
    assert contexts("out.log") == ["a.bc" if kind == "bitcode" else "lib/a"]
    assert next(read_log("out.log")).rewards[0] < 0
    assert not list(Path().rglob("*.d"))


def test_a_measure_may_give_a_value_for_each_function(clang, threads):
    def policy(features):
        return features["li_size"] % 7

    options = {"advisor": "priority", "compiler": clang, "flags": "-O2", "executor": threads}
    with pytest.raises(SpecError, match="needs a measure"):
        collect("a.c", "out.log", policy, **options)
    script = write_script(Path("sizes"), """llvm-nm-22 -S -td --defined-only "$1" | awk '{print $4, $2}'""")
    collect("a.c", "out.log", policy, measure="./sizes {}", **options)

    subprocess.run([clang, "-O2", "-c", "a.c", "-o", "plain.o"], check=True)
    run([clang, "-O2", "-c", "a.c", "-o", "ours.o"], policy, advisor="priority")
    plain, ours = (
        dict(map(str.split, subprocess.check_output([f"./{script}", name], text=True).splitlines()))
        for name in ("plain.o", "ours.o")
    )
    expected = {
        f"a.c:{name}": np.float32(1 - (int(ours[name]) + 0.01) / (int(plain[name]) + 0.01)) for name in plain
    }
    assert {episode.context: episode.rewards[-1].item() for episode in read_log("out.log")} == expected
    assert len(set(expected.values())) > 1

    [failure] = collect("a.c", "other.log", policy, measure=lambda _: {"one_1": 1}, **options).failures
    assert "no value for 'two_1'" in failure.message


def test_rollouts_are_distinct_and_reproducible_with_one_baseline(clang, sampling_policy, policy, threads):
    write_source(Path("a.c"), salt=30)
    options = {"compiler": clang, "flags": "-Oz", "rollouts": 3}
    measured = []
    model = ModelEvaluator(sampling_policy)
    collect(
        "a.c",
        "first.log",
        model,
        measure=lambda path: measured.append(path) or text_size(path),
        executor=threads,
        **options,
    )
    assert len(measured) == 4
    collect("a.c", "again.log", model, measure=lambda path: text_size(path), **options)
    collect("a.c", "other.log", model, seed=1, executor=threads, **options)
    first, again, other = (
        [episode["inlining_decision"].tobytes() for episode in read_log(f"{name}.log")]
        for name in ("first", "again", "other")
    )
    assert first == again and len({*first, *other}) == 6
    assert contexts("first.log") == ["a.c#0", "a.c#1", "a.c#2"]
    assert "logits" in next(read_log("first.log"))
    with pytest.raises(SpecError, match="would all be the same"):
        collect("a.c", "same.log", policy, **options)


def test_a_failing_module_is_reported_and_retried_alone(cli, clang, sources):
    Path(sources[1]).write_text("int broken(")
    command = ["collect", *sources, "-o", "out.tfrecord", "--compiler", clang, "--flags", "-Oz"]
    done = cli(*command)
    assert done.returncode == 1 and "m2.c:1:12: error: expected" in done.stderr
    assert contexts("out.tfrecord") == ["m1.c", "m3.c", "m4.c"]
    assert "pass --overwrite" in cli(*command, "--seed", 5).stderr
    write_source(Path(sources[1]))
    done = cli(*command)
    assert done.returncode == 0 and "(3 from an earlier run)" in done.stderr
    assert contexts("out.tfrecord") == ["m1.c", "m2.c", "m3.c", "m4.c"]
    assert "pass --overwrite" in cli(*command).stderr


@pytest.mark.parametrize("flag", ["-I", "-isystem"])
def test_a_module_whose_header_changed_is_compiled_again(any_clang, sources, threads, flag):
    folder = Path('my "inc #$lüdes"')
    header = write_source(folder / "body.h", 1)
    Path(sources[0]).write_text("#include <body.h>\n")
    Path(sources[1]).write_text("int broken(")
    options = {"compiler": any_clang, "flags": ["-Oz", flag, folder], "executor": threads}
    assert len(collect(sources, "out.tfrecord", **options).failures) == 1
    assert collect(sources, "out.tfrecord", **options).resumed == 3
    header.write_text(header.read_text() + "int f(int x) { return x + 1; } int g(int x) { return f(x); }")
    write_source(Path(sources[1]))
    assert collect(sources, "out.tfrecord", **options).resumed == 2
    collect(sources, "whole.tfrecord", **options)
    assert Path("out.tfrecord").read_bytes() == Path("whole.tfrecord").read_bytes()


@pytest.mark.parametrize("changed", ["config", "header", "measure"])
def test_resuming_follows_all_that_is_read(clang, threads, changed):
    def set_to(value):
        Path("c.cfg").write_text(f"-DCONFIG={value if changed == 'config' else 1}")
        Path("k.h").write_text(f"#define HEADER {value if changed == 'header' else 1}")
        Path("m.py").write_text(f"print({value if changed == 'measure' else 1})")
        subprocess.run([clang, "-Oz", "-xc-header", "k.h", "-o", "k.pch"], check=True)

    Path("a.c").write_text(
        "static int g(int x) { return x; }\nint f(int x) { return g(x) + CONFIG * HEADER; }"
    )
    Path("b.c").write_text("?")
    flags, measure = "-Oz --config=./c.cfg -include-pch k.pch", [sys.executable, "-u", "m.py"]
    options = {"compiler": clang, "flags": flags, "measure": measure, "executor": threads, "overwrite": True}
    set_to(1)
    assert [collect(["a.c", "b.c"], "out.log", **options).resumed for _ in range(2)] == [0, 1]
    set_to(2)
    assert collect(["a.c", "b.c"], "out.log", **options).resumed == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_resumes(cli, clang, sources, threads, number):
    # The smallest module comes last, and its measure waits for as long as `hold` exists.
    script = 'grep -q one_1 "$1" && while [ -e hold ]; do touch held; sleep 0.05; done\n'
    write_script(Path("measure"), script + 'llvm-size-22 "$1" | awk "NR==2 {print \\$1}"')
    words = ["collect", *sources, "-o", "out.tfrecord", "--compiler", clang, "--flags=-Oz", "-j1"]
    words.append("--measure=./measure")
    Path("hold").touch()
    with subprocess.Popen(
        [*TFUTILS, *words],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as first:
        wait_until(lambda: Path("held").exists() and len(list(Path().glob(".*/[!.]*.tfrecord"))) == 3)
        assert "another run" in cli(*words).stderr
        family = psutil.Process(first.pid).children(recursive=True)
        first.send_signal(number)
        assert first.communicate(timeout=30)[1] == b"" or number == signal.SIGKILL
    wait_until(
        lambda: not any(process.is_running() and process.status() != "zombie" for process in family), 10
    )
    assert not Path("out.tfrecord").exists()
    Path("hold").unlink()
    assert "(3 from an earlier run)" in cli(*words).stderr
    collect(sources, "whole.tfrecord", compiler=clang, flags="-Oz", executor=threads)
    assert Path("out.tfrecord").read_bytes() == Path("whole.tfrecord").read_bytes()


def test_mistakes_that_would_spoil_every_module(clang, tool, threads):
    with pytest.raises(CompilerError, match="such as -Oz"):
        collect("a.c", "out", compiler=clang, executor=threads)
    with pytest.raises(CompilerError, match=r"(?s)LLVM 17 or later.*--compiler"):
        collect("a.c", "out", compiler="gcc", flags="-Oz")
    with pytest.raises(SpecError, match="not a compiler's command"):
        collect("a.c", "out", compiler="false", flags="-Oz")
    [failure] = collect("a.c", "out", compiler=clang, flags="-Oz -flto", executor=threads).failures
    assert "-fno-lto" in failure.message
    assert os.listdir() == ["a.c"]


@pytest.mark.parametrize(
    ("output", "options", "message"),
    [
        ("a.c", {"overwrite": True}, "named like a source file"),
        (os.devnull, {"overwrite": True}, "a file or a folder"),
        ("out.pb", {"rollouts": 2}, "holds one SequenceExample"),
        ("out", {"timeout": -1}, "positive number"),
        ("out", {"max_decisions": 0}, "from 1 up"),
        ("out", {"jobs": 0}, "from 1 up"),
    ],
)
def test_a_bad_plan_is_refused_before_any_work(output, options, message):
    before = Path("a.c").read_text()
    with pytest.raises(TFUtilsError, match=message):
        collect("a.c", output, always, compiler="no-such-clang", **options)
    assert os.listdir() == ["a.c"] and Path("a.c").read_text() == before


def test_a_measure_sees_the_users_environment(cli, clang, monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    write_script(Path("measure"), "env > seen; echo 1")
    done = cli("collect", "a.c", "-o", "out.log", "--compiler", clang, "--flags=-Oz", "--measure=./measure")
    assert done.returncode == 0, done.stderr
    assert "PATH=" in Path("seen").read_text() and "OPENBLAS_NUM" not in Path("seen").read_text()


def test_dask_survives_a_killed_worker_and_needs_no_shared_model(cli, clang, policy, sources, threads):
    distributed = pytest.importorskip("distributed")
    # The first measure to run kills the worker that started it, once that has told its watchdog of it.
    script = 'mkdir "$1/killed" 2>/dev/null && sleep 1 && kill -9 $PPID && sleep 60\n'
    script += 'llvm-size-22 "$2" | awk "NR==2 {print \\$1}"'
    measure = shlex.join([str(write_script(Path("measure").absolute(), script)), os.getcwd()])
    # A worker that opened the model by its path would not find it: to each process, this is another folder.
    shutil.copytree(policy, "private/model")
    words = ["collect", *map(os.path.abspath, sources), "-o", os.path.abspath("out.tfrecord")]
    words += ["--model", "/proc/self/cwd/model", "--compiler", clang, "--flags=-Oz", "--measure", measure]
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50,
        scheduler_kwargs={"dashboard": False}, worker_dashboard_address=None,
    ) as cluster:  # fmt: skip
        done = cli(*words, "--scheduler", cluster.scheduler_address, cwd="private")
    assert done.returncode == 0, done.stderr
    assert Path("killed").exists()
    collect(sources, "local.tfrecord", policy, compiler=clang, flags="-Oz", executor=threads)
    assert Path("out.tfrecord").read_bytes() == Path("local.tfrecord").read_bytes()


def test_resuming_follows_a_measures_own_module(clang, threads, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("b.c").write_text("?")

    def resumed(value):
        Path("my_measure.py").write_text(f"def measure(path): return {value}")
        monkeypatch.delitem(sys.modules, "my_measure", raising=False)
        options = {"compiler": clang, "flags": "-Oz", "executor": threads, "overwrite": True}
        return collect(["a.c", "b.c"], "out.log", measure=__import__("my_measure").measure, **options).resumed

    assert [resumed(1), resumed(1), resumed(22)] == [0, 1, 0]
