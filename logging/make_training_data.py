"""From logs and measured sizes to the TFRecord that ml-compiler-opt trains on, and on to tf.data.

python logging/make_training_data.py sizes.csv train.tfrecord

sizes.csv has a row for each module, with the columns log (a path from the CSV's folder), size and baseline.
Each log holds the features and the decisions. `tfutils collect` does all this for a corpus that it compiles.
"""

import csv
import sys
from pathlib import Path

import numpy as np

from tfutils import as_dataset, read_log, write_log


def rewarded_episodes(sizes_path):
    with open(sizes_path, newline="", encoding="utf-8-sig") as file:
        for module in csv.DictReader(file):
            reward = 1 - (float(module["size"]) + 0.01) / (float(module["baseline"]) + 0.01)
            for episode in read_log(Path(sizes_path).parent / module["log"]):
                rewards = np.full((len(episode), 1), reward, np.float32)  # on every event
                yield episode.replace(rewards=rewards, reward_name="reward")


def main(sizes_path, out):
    write_log(out, rewarded_episodes(sizes_path))
    for batch in as_dataset(out).unbatch().batch(4096):
        print(f"a batch of {len(batch['reward'])} events, with mean reward {np.mean(batch['reward']):.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
