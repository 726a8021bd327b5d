import itertools
import json
from random import Random

import numpy as np
import pytest

from tfutils import Episode, ModelEvaluator, TensorSpec
from tfutils.errors import DataError, SpecError
from tfutils.learning import explain
from tfutils.learning.explaining.events import shortened
from tfutils.pipeline import Feature, Normalize, StepFeaturizer


def by_name(items, field):
    return {item.name: getattr(item, field) for item in items}


def by_definition(function, columns, event):
    """Shapley values as the mean gain over every order of the features."""
    orders = list(itertools.permutations(columns))
    values = dict.fromkeys(columns, 0.0)
    for order in orders:
        mixed = dict(columns)
        for name in order:
            before = function(mixed).mean()
            mixed[name] = np.broadcast_to(columns[name][event], columns[name].shape)
            values[name] += (function(mixed).mean() - before) / len(orders)
    return values


def test_importance_is_the_share_that_a_shuffle_changes(inliner, calls, rule):
    features = explain(inliner, calls).features
    assert [each.name for each in features] == ["size", "callee_users", "depth", "noise", "unread"]
    for each in features[:4]:
        expected = (rule(calls | {each.name: calls[each.name].T}) != rule(calls)).mean()  # over all pairs
        assert each.changed == pytest.approx(expected, abs=0.02 if expected else 0)
    assert "local linkage" in features[1].meaning
    (curve,) = features[0].curves
    assert curve.means == pytest.approx([rule(calls | {"size": value}).mean() for value in curve.values])


@pytest.mark.parametrize("event", [0, 1, 599])
def test_shapley_values_meet_their_definition(inliner, calls, rule, event):
    expected = by_definition(rule, calls, event)
    exact = explain(inliner, calls, event=event).event
    assert exact.is_exact
    assert by_name(exact.contributions, "shapley") == pytest.approx(expected, abs=1e-12)
    estimate = explain(inliner, calls, event=event, samples=5000).event
    assert not estimate.is_exact and estimate.evaluations == 5000
    for each in estimate.contributions:
        assert abs(each.shapley - expected[each.name]) <= 4 * each.error + 1e-12 < 0.06
    for each in (exact, estimate):
        assert each.base == pytest.approx(rule(calls).mean())
        assert each.level == each.decision == rule(calls)[event]


def test_flips_are_the_nearest_there_are(inliner, calls, rule):
    for event in range(12):
        own = {name: column[event, 0] for name, column in calls.items()}
        expected = {}
        for name, column in calls.items():
            values = np.arange(column.min(), column.max() + 1)
            if len(flipping := values[rule(own | {name: values}) != rule(own)]):
                expected[name] = flipping[np.abs(flipping - own[name]).argmin()]
        flips = explain(inliner, calls, event=event, samples=1).event.flips
        assert by_name(flips, "new_value") == expected
        assert [each.distance for each in flips] == sorted(each.distance for each in flips)


def test_eviction_keeps_to_the_mask(evictor, evictions):
    weights = np.where(evictions["mask"] == 1, evictions["weight"], np.inf)[:, 0]
    event = int(np.flatnonzero(evictions["mask"].sum(axis=(1, 2)) == 3)[0])
    found = explain(evictor, evictions, event=event)
    assert by_name(found.features, "changed")["is_legal"] == 0 < found.features[0].changed
    assert "mask" not in by_name(found.features, "changed")
    assert found.event.decision == weights[event].argmin()
    assert by_name(found.event.contributions, "shapley")["is_legal"] == 0
    assert found.event.level == 1
    (flip,) = found.event.flips
    assert {flip.element, flip.decision} <= set(found.event.legal)
    assert flip.decision == weights[event].argsort()[1]
    assert min(abs(np.sort(weights[event])[:2] - flip.new_value)) < 1e-5
    for curve in found.features[0].curves:
        assert curve.means[0] > 0.95 and curve.means[-1] < 0.2


def test_illegal_decisions_are_counted(evictions):
    found = explain(lambda event: 0, evictions, advisor="eviction")
    assert found.illegal == (evictions["mask"][:, 0, 0] == 0).sum()
    assert "illegal" in str(found)


def test_priorities(tf, make_policy):
    random = np.random.default_rng(3)
    ranges = {"li_size": random.integers(0, 999, (301, 1)), "weight": random.random((301, 1), np.float32)}
    inputs = {"li_size": (tf.int64, [1]), "weight": (tf.float32, [1])}
    model = make_policy("priority", lambda x: tf.cast(x["li_size"], tf.float32) + 50 * x["weight"], inputs)
    found = explain(model, ranges, event=7, against=lambda x: 3 * (x["li_size"] + 50 * x["weight"]))
    assert [each.name for each in found.features] == ["li_size", "weight"]
    assert found.features[0].mean_change == pytest.approx(333, rel=0.1)
    linear = {
        name: by * (ranges[name][7, 0] - ranges[name].mean())
        for name, by in zip(ranges, (1, 50), strict=True)
    }
    assert by_name(found.event.contributions, "shapley") == pytest.approx(linear, abs=1e-3)
    assert found.event.flips[0].decision == pytest.approx(
        np.median(ranges["li_size"] + 50 * ranges["weight"]), abs=1
    )
    assert found.against.disagreements == 0  # the order is the same
    assert explain(model, ranges, against=lambda x: 999 - x["li_size"]).against.share > 0.8

    ranges["weight"][7:9, 0] = np.inf, np.nan
    for event in (7, 8):
        odd = explain(model, ranges, event=event, against=lambda x: 1)
        assert odd.illegal == 2
        assert json.dumps(odd.to_dict(), allow_nan=False) and "weight" in str(odd)


def test_a_sampling_policys_draws_are_not_blamed_on_features(tf, make_policy, calls):
    def draw(x):
        chance = tf.where(x["size"] + x["noise"] // 1000 < 100, 0.9, 0.2)
        return tf.cast(tf.random.uniform([1]) < chance, tf.int64)

    model = make_policy("inlining_decision", draw, dict.fromkeys(calls, (tf.int64, [1])), seed=5)
    own_draws = model.evaluate_batch(calls)["inlining_decision"]
    model.reseed(5)
    found = explain(model, calls, event=int(calls["size"].argmin()), against=model, samples=30000)
    assert (model.evaluate_batch(calls)["inlining_decision"] == own_draws).all()
    assert by_name(found.features, "changed")["noise"] == 0
    assert found.features[0].changed == pytest.approx(0.35, abs=0.03)
    assert by_name(found.event.contributions, "shapley")["noise"] == 0
    assert (found.event.decision, found.event.level) == (1, pytest.approx(0.9, abs=0.02))
    assert by_name(found.event.flips, "new_value") == {"size": 100}
    assert found.against.disagreements == 0


def test_a_featurizers_raw_features_are_explained(tf, make_policy, calls):
    model = make_policy(
        "inlining_decision",
        lambda x: tf.cast(x["size"] < 0, tf.int64),
        {"size": (tf.float32, [1])},
        featurizer=StepFeaturizer([Feature(TensorSpec("size", "int64_t", [1]), [Normalize(49.5, 10)])]),
    )
    (flip,) = explain(model, calls, event=int(calls["size"].argmin())).event.flips
    assert (flip.name, flip.new_value) == ("size", 50)


def test_a_model_with_state_is_replayed_by_episode(tf, tmp_path, calls):
    module = tf.Module()
    module.total = tf.Variable([0], dtype=tf.int64)
    module.call = tf.function(
        lambda size, noise: {"inlining_decision": (module.total.assign_add(size) + noise // 1000) % 2},
        input_signature=[tf.TensorSpec([1], tf.int64, name) for name in ("size", "noise")],
        autograph=False,
    )
    tf.saved_model.save(module, str(tmp_path), module.call)
    model, episodes = ModelEvaluator(tmp_path), [Episode(calls)[:101], Episode(calls)[101:300]]
    expected = np.concatenate([each["size"].cumsum() % 2 for each in episodes])
    found = explain(model, episodes, against=lambda x: 0)
    assert found.is_stateful and found.against.first_events == np.flatnonzero(expected)[:10].tolist()
    assert found.against.disagreements == expected.sum() != (calls["size"][:300].cumsum() % 2).sum()
    assert by_name(found.features, "changed") == {"size": pytest.approx(0.5, abs=0.1), "noise": 0}
    assert explain(model, episodes).features == found.features
    with pytest.raises(SpecError, match="keeps state"):
        explain(model, episodes, event=0)


def test_a_function_that_draws_is_reseeded(calls):
    random = Random()

    def explore(x):
        return random.random() < 0.5 if x["size"] < 100 and random.random() < 0.8 else False

    explore.reseed = random.seed
    found = explain(explore, {name: calls[name] for name in ("size", "noise")})
    assert found.is_sampling
    assert by_name(found.features, "changed") == {"size": pytest.approx(0.2, abs=0.03), "noise": 0}


def test_a_function_is_explained_like_its_model(inliner, calls, rule):
    of_function, of_model = (explain(policy, calls) for policy in (rule, inliner))
    assert of_function.features == of_model.features[:4]
    random = np.random.default_rng(0)
    with pytest.raises(SpecError, match="two answers"):
        explain(lambda event: random.integers(2), calls)


def test_rules_find_a_planted_disagreement(inliner, calls, rule):
    def planted(x):
        return (x["size"] < 100) & (x["callee_users"] < 170) & (x["noise"] > 150)

    names = np.where(calls["size"] < 70, b"_ZN2ns3addEii", b"other").astype(object)
    found = explain(inliner, calls | {"callee": names}, against=lambda x: rule(x) & ~planted(x)).against
    count = planted(calls).sum()
    assert found.kinds == {"only the first inlines": count, "only the second inlines": 0}
    (only,) = found.rules
    assert (only.events, only.disagreements, found.covered) == (count, count, count)
    meets = [(calls[each.name] > each.value) == (each.operator == ">") for each in only.conditions]
    assert (np.all(meets, axis=0) == planted(calls)).all()
    top = found.callees[0]
    assert (top.name, top.events) == ("ns::add(int, int)", (calls["size"] < 70).sum())
    assert top.disagreements == (planted(calls) & (calls["size"] < 70)).sum()


def test_a_few_scattered_disagreements_get_no_rule(inliner, calls, rule):
    def odd(x):
        return (x["size"] + 3 * x["depth"] + 7 * x["noise"]) % 67 == 0

    found = explain(inliner, calls, against=lambda x: rule(x) ^ odd(x))
    assert found.against.disagreements == odd(calls).sum() > 0
    assert not found.against.rules and "too scattered" in str(found)


def test_rules_for_evictions(evictor, evictions):
    def reluctant(x):
        weights = np.where(x["mask"] == 1, x["weight"], np.inf)[0]
        return 4 if x["weight"][0, 4] > 0.7 else weights.argmin()

    best = explain(evictor, evictions, against=reluctant).against.rules[0]
    assert best.kind == "only the first evicts"
    assert by_name(best.conditions, "value")["weight[4]"] == pytest.approx(0.7, abs=0.02)


SITES = [
    (b"main", b"_ZN2ns3addEii"),
    (b"_ZNK2ns3Box4nameB5cxx11Ev", b"_Z3maxIiET_S0_S0_"),
    (b"main", b"_ZN2ns3addEdd"),
    (b"_ZN12_GLOBAL__N_13runEv", b"_ZN2ns3BoxclEv"),
]


@pytest.fixture
def named(calls):
    """An episode with no names, an empty one, and then four calls."""
    sites = dict(zip(("caller", "callee"), np.hsplit(np.array(SITES, object), 2), strict=True))
    first, empty, last = ({name: column[:count] for name, column in calls.items()} for count in (10, 0, 4))
    return [Episode(first), Episode(empty), Episode(last | sites, context="b.cc")]


@pytest.mark.parametrize(
    ("call", "events"),
    [
        ("main:_ZN2ns3addEii", [10]),
        ("main:ns::add", [10, 12]),
        ("main : ns::add(double,double)", [12]),
        ("ns::Box::name[abi:cxx11]() const:int max<int>(int, int)", [11]),
        ("ns::Box::name:max", [11]),
        ("run:ns::Box::operator()", [13]),
    ],
)
def test_calls_are_found_by_any_spelling(inliner, named, call, events):
    found = explain(inliner, named, call=call).event
    assert ([found.index, *found.other_events], found.context) == (events, "b.cc")


@pytest.mark.parametrize(
    ("whole", "short"),
    [
        ("bool std::operator< <char, A<char> >(S<char> const&, int)", "std::operator<"),
        ("std::ostream& std::operator<< <T>(std::ostream&, char const*)", "std::operator<<"),
        ("P<int, void (*)(int)>::operator->() const", "P::operator->"),
        ("A<int>::operator bool() const", "A::operator bool"),
        (
            "A::f(int, int) const::{lambda(int, int)#1}::operator()(int, int) const",
            "A::f()::{lambda()#1}::operator()",
        ),
        ("main", "main"),
    ],
)
def test_short_names(whole, short):
    assert shortened(whole) == short


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"call": "main:sub"}, r"It calls: ns::add\(int, int\)"),
        ({"call": "mian:ns::add"}, "no function"),
        ({"call": "ns::add"}, "CALLER:CALLEE"),
        ({"event": 14}, "the logs hold 14"),
        ({"event": -1}, "from 0 up"),
        ({"event": 0, "call": "a:b"}, "not both"),
        ({"samples": 0}, "from 1 up"),
        ({"advisor": "priority"}, "asks for 'priority'"),
    ],
)
def test_bad_requests(inliner, named, options, message):
    with pytest.raises((SpecError, DataError), match=message):
        explain(inliner, named, **options)


def test_bad_logs_and_pairs(inliner, evictor, calls):
    with pytest.raises(DataError, match="no event"):
        explain(inliner, [])
    with pytest.raises(DataError, match="needs 'depth'"):
        explain(inliner, {name: column for name, column in calls.items() if name != "depth"})
    with pytest.raises(DataError, match="--call-sites"):
        explain(inliner, calls, call="a:b")
    with pytest.raises(SpecError, match="decides 'index_to_evict'"):
        explain(inliner, calls, against=evictor)


def test_a_log_of_one_event(inliner, calls):
    found = explain(inliner, {name: column[:1] for name, column in calls.items()}, event=0, against=inliner)
    assert "changes no decision" in str(found) and not found.event.flips
