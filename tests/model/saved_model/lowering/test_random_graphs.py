"""For a long run, give pytest this file and `--hypothesis-profile=long`."""

import shutil

from differential import check_function
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from random_graphs import STEPS, input_columns, outputs_of

SEEDS = st.integers(0, 2**16)


@settings(phases=[Phase.generate])  # shrinking would take many minutes
@given(SEEDS, st.lists(st.tuples(st.sampled_from(sorted(STEPS)), SEEDS), min_size=4, max_size=14))
def test_the_engines_agree(tmp_path_factory, input_seed, steps):
    folder = tmp_path_factory.mktemp("graph")
    check_function(
        folder, lambda *inputs: outputs_of(steps, inputs), *input_columns(input_seed), tolerance=20
    )
    shutil.rmtree(folder)
