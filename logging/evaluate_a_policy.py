"""Runs a policy over logged events, and counts its decisions and where they differ from the recorded ones.

python logging/evaluate_a_policy.py testdata/policy testdata/events.jsonl
"""

import sys
from collections import Counter

from tfutils import ModelEvaluator, read_log


def main(model_folder, log):
    decisions, changes = Counter(), Counter()
    with ModelEvaluator(model_folder) as model:
        name = model.output_specs[0].name
        for episode in read_log(log, model.logged_specs):
            chosen = model.evaluate_batch(episode)[name].ravel().tolist()
            decisions.update(chosen)
            if name in episode:
                changes.update(zip(episode[name].ravel().tolist(), chosen, strict=True))
    for decision, count in sorted(decisions.items()):
        print(f"{name} = {decision}: {count} of {decisions.total()} events")
    for (recorded, decision), count in sorted(changes.items()):
        if recorded != decision:
            print(f"{decision} where the log has {recorded}: {count}")


if __name__ == "__main__":
    main(*sys.argv[1:])
