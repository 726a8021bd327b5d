import json
import shutil
import tempfile

import pytest
from compiling import processes_naming, wait_until, write_source


@pytest.fixture(scope="session")
def tool(require):
    def find(name):
        require(shutil.which(name), f"{name} is not installed")
        return name

    return find


@pytest.fixture(scope="session")
def clang(tool):
    return tool("clang-22")


@pytest.fixture(params=["clang-19", "clang-22"])
def any_clang(request, tool):
    return tool(request.param)


@pytest.fixture(autouse=True)
def scratch(tmp_path, tmp_path_factory, monkeypatch):
    """Each test runs in its own folder with `a.c`, and must leave no pipe and no compiler behind."""
    folder = tmp_path_factory.mktemp("scratch")
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.chdir(tmp_path)
    write_source(tmp_path / "a.c")
    yield folder
    try:
        wait_until(
            lambda: not processes_naming(f"{folder}/tfutils-") and not list(folder.glob("tfutils-*")), 10
        )
    finally:
        for process in processes_naming(f"{folder}/tfutils-"):
            process.kill()


@pytest.fixture(scope="session")
def policy(root):
    return root / "testdata" / "policy"


@pytest.fixture(scope="session")
def save_model(tf, tmp_path_factory):
    """`action(**inputs)` gives a dict. Its outputs are logged in the order of `logged`."""

    def save(action, inputs, logged):
        folder = tmp_path_factory.mktemp("model")
        specs = {name: tf.TensorSpec([1], dtype, name) for name, dtype in inputs.items()}
        function = tf.function(action).get_concrete_function(**specs)
        module = tf.Module()
        module.unused = tf.Variable(0)
        tf.saved_model.save(module, str(folder), {"action": function})
        from tfutils.model.description import describe_model

        outputs = {output.key: output for output in describe_model(folder).outputs}
        entries = [
            {
                "logging_name": name,
                "tensor_spec": {
                    "name": out.name,
                    "port": out.port,
                    "type": out.dtype.name,
                    "shape": out.shape,
                },
            }
            for name, key in logged.items()
            for out in [outputs[key]]
        ]
        (folder / "output_spec.json").write_text(json.dumps(entries))
        return folder

    return save


@pytest.fixture(scope="session")
def sampling_policy(tf, save_model):
    """As PPO's policies are: the logits on port 0, and a decision drawn from them on port 1."""

    def action(callee_users):
        users = tf.cast(callee_users, tf.float32)
        logits = tf.stack([users / 64, -users / 64], axis=1)
        return {"a_logits": logits, "b_action": tf.random.categorical(logits, 1)[:, 0]}

    return save_model(
        action, {"callee_users": tf.int64}, {"inlining_decision": "b_action", "logits": "a_logits"}
    )
