import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest
from compiling import TFUTILS, processes_naming, wait_until, write_script, write_source

from tfutils import read_log
from tfutils.llvm.process.command import Command
from tfutils.llvm.process.supervisor import Supervisor


def logs_by_output(folder):
    return {path.name.rpartition("-")[0]: list(read_log(path)) for path in Path(folder).iterdir()}


@pytest.mark.parametrize(
    "words",
    ["-E -O2 a.c", "-O0 -c a.c", "-c a.c", "-O2 -O0 -c a.c", "-O2 -shared a.o", "-c a.s", "--version"],
)
def test_commands_that_ask_nothing_just_run_and_load_nothing(clang, words):
    subprocess.run(f"{clang} -fPIC -c a.c && {clang} -S a.c", shell=True, check=True)
    command = [clang, "-Werror", *words.split()]
    launcher = [sys.executable, "-Ximporttime", *TFUTILS[1:], "run", "--model=absent", "--log=a.c", "--"]
    done = subprocess.run([*launcher, *command], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, subprocess.check_output(command, text=True))
    assert "argparse" in done.stderr and "numpy" not in done.stderr


def test_a_level_that_a_wrapper_adds_is_noticed(cli, clang):
    wrapper = write_script(Path("wrapper").absolute(), f'exec {clang} -Oz "$@"')
    assert cli("run", "--log", "a.log", "--", wrapper, "-c", "a.c").returncode == 0
    assert len(next(read_log("a.log"))) == 5


def test_output_and_status_pass_through(cli, any_clang):
    source = "#warning careful\n" + Path("a.c").read_text()
    for text in (source, source + "oops"):
        command = [any_clang, "-Oz", "-S", "-x", "c", "-", "-o", "-"]
        plain = subprocess.run(command, input=text, capture_output=True, text=True)
        ours = cli("run", "--log", f"{plain.returncode}.log", "--", *command, input=text)
        assert (ours.returncode, ours.stdout, ours.stderr) == (plain.returncode, plain.stdout, plain.stderr)
    assert sorted(os.listdir()) == ["0.log", "a.c"]
    assert len(next(read_log("0.log"))) == 5


def test_several_sources(cli, any_clang):
    write_source(Path("b.c"), salt=3)
    command = ["--", any_clang, "-Oz", "-fPIC", "a.c", "b.c"]
    assert cli("run", "--log", "both.log", *command, "-shared", "-o", "both.so").returncode == 0
    assert list(map(len, read_log("both.log"))) == [5, 7]
    assert cli("run", "--log", "logs/", *command, "-c").returncode == 0
    sizes = {name[-3:]: list(map(len, episodes)) for name, episodes in logs_by_output("logs").items()}
    assert sizes == {"a.o": [5], "b.o": [7]}
    assert cli("run", "--replay", "logs/", *command, "-c").returncode == 0


def test_an_existing_log_is_kept(cli, clang):
    Path("a.log").write_text("precious")
    command = ["--log", "a.log", "--", clang, "-Oz", "-c", "a.c"]
    refused = cli("run", *command)
    assert refused.returncode == 1 and "--overwrite" in refused.stderr
    assert Path("a.log").read_text() == "precious" and not Path("a.o").exists()
    assert cli("run", "--overwrite", *command).returncode == 0
    assert len(next(read_log("a.log"))) == 5


@pytest.mark.parametrize("output", ["a.o", "-"])
def test_a_log_that_cannot_be_written_takes_the_object_with_it(cli, clang, require, output):
    require(os.path.exists("/dev/full"), "there is no /dev/full")
    done = cli("run", "--log", "/dev/full", "--format", "log", "--", clang, "-Oz", "-S", "a.c", "-o", output)
    assert done.returncode == 1 and "No space left" in done.stderr
    assert os.listdir() == ["a.c"]


def test_of_parallel_jobs_with_one_log_only_one_succeeds(clang):
    command = [*TFUTILS, "run", "--log", "a.log", "--", clang, "-Oz", "-c", "a.c", "-o"]
    jobs = [subprocess.Popen([*command, f"{job}.o"], stderr=subprocess.DEVNULL) for job in range(3)]
    assert sorted(job.wait() for job in jobs) == [0, 1, 1]
    assert len(list(Path().glob("*.o"))) == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--log a.xyz -- clang-22 -Oz -c a.c", "does not tell the format"),
        ("--advisor eviction -- clang-22 -O2 -c a.c", "needs a policy"),
        ("-- no-such-clang -Oz -c a.c", "cannot run no-such-clang"),
        ("-- no-such-clang -c a.c", "cannot run no-such-clang"),
        ("-- make all", "not a compiler's command"),
        ("--timeout 0 -- clang-22 -Oz -c a.c", "positive number"),
        ("--", "no compiler is given"),
    ],
)
def test_mistakes_get_one_message_and_no_output(cli, clang, words, message):
    done = cli("run", *words.split())
    assert done.returncode == 1 and message in done.stderr and "Traceback" not in done.stderr
    assert os.listdir() == ["a.c"]


def test_kill_9_leaves_no_log(cli, clang):
    script = f'case "$*" in *a.c*) [ -e ready ] || {{ touch ready; sleep 60; }};; esac; exec {clang} "$@"'
    command = ["run", "--log", "a.log", "--", write_script(Path("cc").absolute(), script), "-Oz", "-c", "a.c"]
    with subprocess.Popen([*TFUTILS, *command]) as host:
        wait_until(Path("ready").exists)
        host.kill()
    assert sorted(os.listdir()) == ["a.c", "cc", "ready"]
    assert cli(*command).returncode == 0
    assert [(episode.context, len(episode)) for episode in read_log("a.log")] == [("a.c", 5)]


def test_a_policy_on_tensorflow_is_said_to_be_once(cli, clang, tf, save_model):
    def action(callee_users):
        return {"out": tf.cast(tf.math.lgamma(tf.cast(callee_users, tf.float32)) > 0, tf.int64)}

    model = save_model(action, {"callee_users": tf.int64}, {"inlining_decision": "out"})
    write_source(Path("b.c"), salt=3)
    done = cli("run", "--model", model, "--log", "logs/", "--", clang, "-Oz", "-c", "a.c", "b.c")
    assert done.returncode == 0 and done.stderr.count("runs on TensorFlow") == 1 and "Lgamma" in done.stderr


@pytest.mark.parametrize("flags", ["-MD", "-MMD -MP -MF a.d", "-Wp,-MD,a.d"])
def test_make_notices_a_changed_model(clang, tool, policy, flags):
    model = shutil.copytree(policy, Path("my #1 $model").absolute())
    launcher = shlex.join([*TFUTILS, "run", "--model", str(model), "--", clang]).replace("$", "$$")
    Path("Makefile").write_text(f"a.o: a.c\n\t{launcher} -Oz {flags} -c a.c\n-include a.d\n")
    subprocess.run([tool("make")], check=True)
    assert subprocess.run(["make", "-q"]).returncode == 0
    os.utime(model / "variables" / "variables.index", (time.time() + 5,) * 2)
    assert subprocess.run(["make", "-q"]).returncode == 1


def test_a_featurizer_runs_before_the_model(cli, clang, tf, save_model):
    model = save_model(
        lambda size: {"out": tf.cast(size > 0, tf.int64)}, {"size": tf.float32}, {"inlining_decision": "out"}
    )
    feature = {"name": "callee_basic_block_count", "type": "int64_t", "shape": [1], "output": "size"}
    Path("f.json").write_text(
        json.dumps({"features": [feature | {"steps": [{"step": "normalize", "mean": [2], "std": [1]}]}]})
    )
    done = cli(
        "run", "--model", model, "--featurizer", "f.json", "--log", "a.log", "--", clang, "-Oz", "-c", "a.c"
    )
    assert done.stderr == ""
    [episode] = read_log("a.log")
    assert (episode["inlining_decision"] == (episode["callee_basic_block_count"] > 2)).all()
    assert episode["inlining_decision"].any() and not episode["inlining_decision"].all()


def test_an_interrupt_as_the_compiler_starts_leaves_none_running(monkeypatch):
    started, start = [], subprocess.Popen

    def start_and_interrupt(*arguments, **options):
        started.append(start(*arguments, **options))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        time.sleep(0.1)
        return started[0]

    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), Supervisor() as supervisor:
            monkeypatch.setattr(subprocess, "Popen", start_and_interrupt)
            supervisor.run(Command(["sleep", "10"]))
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert started[0].poll() is not None


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signals_reach_the_compiler_and_end_the_host(clang, number):
    script = f"""case "$*" in *probe.ll*) exec {clang} "$@";; esac
        trap 'touch got; exit 1' {int(number)}; touch ready; while :; do sleep 0.05; done"""
    compiler = write_script(Path("cc").absolute(), script)
    command = [*TFUTILS, "run", "--log", "a.log", "--", compiler, "-Oz", "a.c"]
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as host:
        wait_until(Path("ready").exists)
        host.send_signal(number)
    assert host.returncode == -number
    assert sorted(os.listdir()) == ["a.c", "cc", "got", "ready"]


def test_the_host_dies_as_the_compiler_did(cli, clang):
    script = f'case "$*" in *probe.ll*) exec {clang} "$@";; esac; kill -USR1 $$'
    assert (
        cli("run", "--", write_script(Path("cc").absolute(), script), "-Oz", "a.c").returncode
        == -signal.SIGUSR1
    )


@pytest.mark.parametrize("victim", ["host", "driver"])
def test_kill_9_leaves_no_compiler_and_no_pipe(any_clang, scratch, victim):
    program = f"""if True:
        import os, time
        from tfutils.llvm import run
        def policy(features):
            open("asked", "w").close()
            while not os.path.exists("killed"):
                time.sleep(0.01)
            return 0
        run(["{any_clang}", "-fno-integrated-cc1", "-Oz", "-c", "a.c"], policy)"""
    with subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.PIPE) as host:
        wait_until(Path("asked").exists)
        compilers = processes_naming(f"channel-base={scratch}")
        assert len(compilers) == 2  # the one that would spin is a grandchild
        [driver] = [process for process in compilers if process.ppid() == host.pid]
        (psutil.Process(host.pid) if victim == "host" else driver).kill()
        Path("killed").touch()
        assert victim == "host" or b"died of signal 9" in host.communicate()[1]
    wait_until(lambda: not processes_naming(f"channel-base={scratch}") and not os.listdir(scratch), 10)
    assert victim == "driver" or sorted(os.listdir()) == ["a.c", "asked", "killed"]


@pytest.mark.parametrize("system", ["cmake", "make"])
def test_a_parallel_build_through_the_launcher_works(clang, tool, policy, system):
    write_source(Path("one/part.c"), salt=1)
    write_source(Path("two/part.c"), salt=2)
    Path("main.c").write_text(
        "int one_1(int), one_2(int); int sink(int x) { return x; }\n"
        "int main(void) { return one_1(2) != 13 || one_2(2) != 16; }\n"
    )
    launcher = [*TFUTILS, "run", "--model", str(policy), "--log", f"{Path.cwd()}/logs/", "--"]
    if system == "cmake":
        Path("CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.20)\nproject(p C)\n"
            "add_executable(main main.c one/part.c two/part.c)\n"
        )
        options = [f"-DCMAKE_C_COMPILER={clang}", f"-DCMAKE_C_COMPILER_LAUNCHER={';'.join(launcher)}"]
        subprocess.run([tool("cmake"), ".", "-DCMAKE_BUILD_TYPE=MinSizeRel", *options], check=True)
        subprocess.run([tool("make"), "-j3"], check=True)
    else:
        Path("Makefile").write_text("main: main.o one/part.o two/part.o\n")
        subprocess.run(
            [tool("make"), "-j3", f"CC={shlex.join([*launcher, clang])}", "CFLAGS=-Oz"], check=True
        )
    subprocess.run(["./main"], check=True)
    assert sorted(sum(map(len, episodes)) for episodes in logs_by_output("logs").values()) == [0, 5, 6]
