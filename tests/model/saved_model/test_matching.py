from tfutils.model.description import describe_model
from tfutils.model.request import Request
from tfutils.model.saved_model.matching import match_specs
from tfutils.pipeline import load_featurizer


def test_a_featurizer_is_matched_without_editing_the_given_graph(root, tmp_path):
    (tmp_path / "f.json").write_text(
        '{"features": [{"name": "nodes", "type": "int64_t", "shape": [1], "output": "callee_users", '
        '"steps": [{"step": "cast", "type": "int64_t"}]}]}'
    )
    description = describe_model(root / "testdata/policy")
    before = str(description.model.meta_graph)
    request = Request(root / "testdata/policy", featurizer=load_featurizer(tmp_path / "f.json"))
    for _ in range(2):
        assert "nodes" in [port.name for port in match_specs(description, request, None).interface.inputs]
    assert str(description.model.meta_graph) == before
