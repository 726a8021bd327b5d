"""The examples in docs/pipeline.md and docs/validation.md."""

import re

from tfutils.model.contracts.contract import load_contract
from tfutils.pipeline import load_featurizer


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def test_the_python_examples_run(root, tmp_path, monkeypatch, capsys):
    (tmp_path / "testdata").symlink_to(root / "testdata")
    monkeypatch.chdir(tmp_path)
    names = {}
    for page in ("pipeline", "validation"):
        for example in examples(root / f"docs/{page}.md", "python"):
            exec(compile(example, page, "exec"), names)
    assert names["decisions"].shape == (2, 1)
    assert names["columns"]["ranked"].shape[1:] == (1, 4)
    assert "there is no output 'last_hidden_state'" in capsys.readouterr().out


def test_the_json_examples_load(root, tmp_path):
    (tmp_path / "vocab").mkdir()
    (tmp_path / "vocab/node_count.buckets").write_text("1\n2\n")
    for page in ("pipeline", "validation"):
        (tmp_path / f"{page}.json").write_text(*examples(root / f"docs/{page}.md", "json"))
    featurizer = load_featurizer(tmp_path / "pipeline.json")
    assert featurizer.process_batch({"node_count": [1], "cost_estimate": [2]})["x"].shape == (1, 5)
    assert load_contract(tmp_path / "validation.json").outputs[1].shape == (None, None)
