import json
import os
import shlex
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from compiling import TFUTILS, text_size, write_program, write_script
from small_project import FLAGS, LINK, write_project

from tfutils import Episode, ModelEvaluator, TFUtilsError, llvm, read_log
from tfutils.learning import score, train
from tfutils.learning.training import progress
from tfutils.learning.training.policy import POLICY_FILE

OPTIONS = ["--compiler", "clang++-22", "--flags", FLAGS, "--link", LINK]


def policy_bytes(folder):
    return (folder / POLICY_FILE).read_bytes()


def built_by_make(sources, folder, variable):
    objects = " ".join(f"{source.stem}.o" for source in sources)
    (folder / "Makefile").write_text(
        f"VPATH = {sources[0].parent}\nCXXFLAGS = {FLAGS}\n"
        f"app: {objects}\n\t{LINK.format(objects='$^', output='$@')}\n"
    )
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    subprocess.run(
        f"make -B -j2 {variable}", shell=True, cwd=folder, check=True, env=os.environ | {"PATH": path}
    )
    return text_size(folder / "app"), subprocess.check_output([folder / "app"])


def test_the_figure_is_that_of_a_real_build_with_the_line_given(trained, sources, tmp_path):
    [comparison] = trained.comparisons
    total = comparison.policies[0].total
    plain_size, plain_output = built_by_make(sources, tmp_path, "CXX=clang++-22")
    size, output = built_by_make(sources, tmp_path, trained.usage["Make"])
    assert (plain_size, size, output) == (total.plain, total.policy, plain_output)
    assert size < min(baseline.total.policy for baseline in comparison.baselines)


def test_the_rounds_gain_and_the_export_keeps_it(trained):
    percents = [point.percent for point in trained.curve]
    assert percents == sorted(percents, reverse=True) and percents[-1] < percents[0]
    assert trained.percent == pytest.approx(percents[-1])
    page = (trained.policy / "report.html").read_text()
    assert "The best size so far" in page and "Unwind tables" in page and "work" in page


@pytest.mark.parametrize("compiler", ["clang++-19", "clang++-22"])
def test_litert_decides_as_the_native_engine(trained, sources, compiler, tmp_path):
    from ai_edge_litert.interpreter import Interpreter

    model = ModelEvaluator(trained.policy)
    [episode] = llvm.run([compiler, *FLAGS.split(), "-c", sources[1], "-o", tmp_path / "a.o"], model)
    interpreter = Interpreter(str(trained.policy / "model.tflite"))
    interpreter.allocate_tensors()
    decisions = []
    for event in range(len(episode)):
        for tensor in interpreter.get_input_details():
            name = tensor["name"].removeprefix("action_").removesuffix(":0")
            interpreter.set_tensor(tensor["index"], episode[name][event].reshape(tensor["shape"]))
        interpreter.invoke()
        decisions.append(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).item())
    assert model.engine == "native" and "inlining_default" not in model.needed_inputs
    assert decisions == episode["inlining_decision"].ravel().tolist() and set(decisions) == {0, 1}


def test_the_data_has_a_reward_for_each_decision(trained):
    episodes = list(read_log(trained.policy.parent / "data.parquet"))
    data = Episode.concatenate(episodes, "")
    assert {"caller", "callee", "location", "cost_estimate", "node_count", "inlining_decision"} <= {*data}
    assert data.rewards.min() < 0 < data.rewards.max() and b"_Z3mixii" in data["callee"]
    rewards = score(trained.policy, episodes).to_dict()["reward"]
    assert rewards["won"] > 0


def test_another_model_is_fitted_to_the_data(trained, sources, root, tmp_path):
    recipe = [sys.executable, root / "logging/fit_to_measured_decisions.py"]
    paths = [trained.policy.parent / "data.parquet", trained.policy, tmp_path / "other", *sources]
    printed = subprocess.check_output(
        [*recipe, *paths, "--compiler=clang++-22", f"--flags={FLAGS}", "--epochs=5"], text=True
    )
    assert "measured decisions" in printed and str(tmp_path / "other") in printed
    assert ModelEvaluator(tmp_path / "other").engine == "native"


def test_a_killed_run_resumes_to_the_same_policy(trained, sources, tmp_path):
    command = [*TFUTILS, "train", *sources, *OPTIONS, "-o", tmp_path / "out", "--rounds", "2", "-j", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as first:
        next(line for line in first.stderr if "round 1" in line)
        first.kill()
    assert not (tmp_path / "out").exists()
    second = subprocess.run([*command, "--json"], capture_output=True, text=True, check=True)
    assert "resuming" in second.stderr and "round 1" not in second.stderr
    assert json.loads(second.stdout)["percent"] == trained.percent
    assert policy_bytes(tmp_path / "out") == policy_bytes(trained.policy)


def test_dask_gives_the_same_policy(trained, sources, build, tmp_path):
    from distributed import LocalCluster

    with (
        LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster,
        llvm.dask_executor(cluster.scheduler_address) as executor,
    ):
        train(sources, tmp_path, rounds=2, executor=executor, **build)
    assert policy_bytes(tmp_path) == policy_bytes(trained.policy)


def test_ctrl_c_leaves_the_best_policy_so_far(sources, tmp_path):
    command = [*TFUTILS, "train", *sources, *OPTIONS, "-o", tmp_path / "out"]
    heeding = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a job in the background ignores it
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=heeding
    ) as process:
        next(line for line in process.stderr if "round 1" in line)
        process.send_signal(signal.SIGINT)
        printed, said = process.communicate()
    assert process.returncode == 130 and "interrupted" in said and "Traceback" not in said
    assert "-DCMAKE_CXX_COMPILER_LAUNCHER=" in printed and ModelEvaluator(tmp_path / "out").is_valid


def test_it_goes_on_from_an_earlier_policy(trained, sources, build, tmp_path):
    again = train(sources, tmp_path, rounds=0, start_from=trained.policy, **build)
    assert (again.start, again.percent) == (str(trained.policy), trained.percent)


def test_a_foreign_policy_is_imitated(trained, sources, build, tmp_path):
    again = train(sources, tmp_path, rounds=0, start_from=trained.policy / "model.tflite", **build)
    assert again.start.endswith("model.tflite") and again.percent == pytest.approx(trained.percent)


@pytest.mark.parametrize("lto", ["-flto=thin", "-flto"])
def test_lto_links_are_trained_too(sources, lto, tmp_path):
    options = {"compiler": "clang++-22", "flags": f"{FLAGS} {lto}", "link": f"{LINK} {lto} -Oz -s"}
    training = train(sources, tmp_path / "out", rounds=2, data=tmp_path / "data.csv", **options)
    assert training.curve[-1].percent < training.curve[0].percent
    assert any(episode.context.startswith("the link") for episode in read_log(tmp_path / "data.csv"))
    assert "CMAKE_CXX_LINKER_LAUNCHER" in training.usage["CMake"]


@pytest.mark.parametrize("target", ["wasm32", "thumbv7m-none-eabi"])
def test_a_cross_targets_functions_are_credited(sources, target, tmp_path):
    flags = f"--target={target} -fno-exceptions -D'throw=return (void)' {FLAGS}"
    linker = "wasm-ld-22 -e __main_argc_argv" if target == "wasm32" else "ld.lld-22 --gc-sections -e main"
    link = f"{linker} --unresolved-symbols=ignore-all {{objects}} -o {{output}}"
    options = {"compiler": "clang++-22", "flags": flags, "link": link}
    train(sources, tmp_path / "out", rounds=1, data=tmp_path / "data.csv", **options)
    data = Episode.concatenate(read_log(tmp_path / "data.csv"), "")
    assert data[np.array([b"work" in name for name in data["caller"].ravel()])].rewards.any()


def test_several_programs_get_one_policy(sources, tmp_path):
    lists = ["cmake_minimum_required(VERSION 3.20)", "project(two CXX)"]
    for name, modules in (("one", 1), ("two", 2)):
        lists.append(f"add_executable({name} {' '.join(map(str, write_project(tmp_path / name, modules)))})")
    (tmp_path / "CMakeLists.txt").write_text("\n".join(lists))
    settings = ["-DCMAKE_CXX_COMPILER=clang++-22", f"-DCMAKE_CXX_FLAGS={FLAGS}"]
    subprocess.run(["cmake", "-GNinja", "-S", tmp_path, "-B", tmp_path / "build", *settings], check=True)
    training = train(tmp_path / "build", tmp_path / "out", program=["one", "two"], rounds=1)
    assert [item.setup.program for item in training.comparisons] == ["one", "two"]
    assert all(item.policies[0].total.difference < 0 for item in training.comparisons)


def test_with_little_time_it_works_on_a_sample(sources, build, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_FEWEST_ROUNDS", 1000)
    training = train(sources, tmp_path, minutes=0.05, progress=True, **build)
    assert "in up to 1 of 4 modules" in capsys.readouterr().err
    assert training.percent == pytest.approx(training.curve[-1].percent)


def test_a_measure_of_functions_is_minimised_and_one_number_is_refused(sources, tmp_path):
    listing = "llvm-nm-22 -S -t d --defined-only \"$1\" | awk '$3 ~ /[TtW]/ { print $4, $2 + 40 }'"
    options = {"compiler": "clang++-22", "flags": FLAGS, "rounds": 1, "executor": ThreadPoolExecutor(2)}
    training = train(sources, tmp_path / "out", measure=write_script(tmp_path / "sizes", listing), **options)
    assert training.comparisons[0].measure == "measure" and training.percent < 0 < training.moves
    with pytest.raises(TFUtilsError, match="cannot credit single decisions"):
        train(sources, tmp_path / "other", measure=os.path.getsize, **options)


def test_no_gain_writes_nothing_and_has_its_own_status(cli, sources, tmp_path):
    (tmp_path / "a.c").write_text("static int one(void) { return 1; }\nint main(void) { return one(); }\n")
    done = cli("train", "a.c", "--compiler", "clang-22", "--flags", "-Oz", "-o", "out", cwd=tmp_path)
    assert done.returncode == 3 and "Nothing beat the plain build" in done.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["a.c"]


def test_the_built_in_policy_shrinks_cxx_and_refuses_c(cli, sources, build, tmp_path, monkeypatch):
    [result] = llvm.compare(sources, "builtin:cxx-size", baselines=False, **build).policies
    assert result.total.difference < 0
    monkeypatch.chdir(tmp_path)
    write_program()
    done = cli("run", "--model", "builtin:cxx-size", "--", *shlex.split("clang-22 -Oz -c a.c"))
    assert done.returncode == 1 and "tfutils train" in done.stderr and not (tmp_path / "a.o").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"minutes": 1, "rounds": 1}, "choose one"),
        ({"minutes": np.nan}, "positive number"),
        ({"rounds": -1}, "from 0 up"),
        ({"data": "data.log"}, "holds no strings"),
        ({"data": "taken/notes.csv"}, "--overwrite"),
        ({"output": "taken"}, "--overwrite"),
        ({"flags": "-O0"}, "no module asked"),
        ({"flags": "-Oz -include absent.h"}, "absent.h"),
    ],
)
def test_bad_input_is_refused(sources, build, options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken/notes.csv").write_text("mine")
    with pytest.raises(TFUtilsError, match=message):
        train(sources, **{"output": "out", **build, **options})
    assert (tmp_path / "taken/notes.csv").read_text() == "mine" and not (tmp_path / "out").exists()
