"""`tfutils eval MODEL EVENTS...`: the events, with the model's outputs beside their features."""

import argparse
import itertools
import sys
from collections import Counter
from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from tfutils.errors import DataError
from tfutils.logging import Episode, LogWriter
from tfutils.logging.reading import read_files, specs_by_name
from tfutils.logging.writing import input_files
from tfutils.model import ModelEvaluator
from tfutils.model.engines.choice import ENGINES
from tfutils.specs import load_output_specs, load_specs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a SavedModel's folder")
    parser.add_argument("events", nargs="+", metavar="EVENTS", help="a log, a folder, a glob, or - for stdin")
    parser.add_argument(
        "-o", "--output", default="-", metavar="FILE", help="a file or FOLDER/ (default: standard output)"
    )
    parser.add_argument("--format", help="the output's format (default: by its extension, else text)")
    parser.add_argument(
        "--input-spec", metavar="F", help="a JSON file of input specs (default: the signature's)"
    )
    parser.add_argument(
        "--output-spec", metavar="F", help="a JSON file of output specs (default: the model's own)"
    )
    parser.add_argument(
        "--specs", metavar="F", help="types and shapes of other columns, for logs that hold none"
    )
    parser.add_argument("--featurizer", metavar="F", help="a JSON featurizer to run before the model")
    parser.add_argument("--signature", metavar="S", help="the signature to evaluate")
    parser.add_argument("--tags", metavar="T", help="the graph's tags, separated by commas")
    parser.add_argument("--engine", choices=ENGINES, default="auto")
    parser.add_argument("--seed", type=int, metavar="N", help="makes a sampling policy's draws repeatable")


def run(arguments: argparse.Namespace) -> int:
    files = input_files(
        arguments.events, arguments.output
    )  # a mistyped name should not wait for the model to load
    given = specs_by_name(arguments.specs)
    with (
        LogWriter(arguments.output, arguments.format, atomic=True) as writer,
        _open_model(arguments) as model,
    ):
        specs = specs_by_name(model.inputs.specs_by_spelling()) | given
        seen: Counter[str] = Counter()
        for file, episode in read_files(files, specs):
            try:
                outputs = model.evaluate_batch(episode)
            except DataError as error:
                raise DataError(f"{file}: episode {seen[file]}: {error}") from None
            seen[file] += 1
            writer.write(_with_outputs(episode, outputs))
    print(
        f"Evaluated {writer.events:,} event(s) in {writer.episodes:,} episode(s) "
        f"on the {model.engine} engine.",
        file=sys.stderr,
    )
    return 0


def _open_model(arguments: argparse.Namespace) -> ModelEvaluator:
    featurizer = None
    if arguments.featurizer:
        from tfutils.pipeline import load_featurizer

        featurizer = load_featurizer(arguments.featurizer)
    return ModelEvaluator(
        arguments.model,
        load_specs(arguments.input_spec) if arguments.input_spec else None,
        load_output_specs(arguments.output_spec) if arguments.output_spec else None,
        tags=arguments.tags,
        signature=arguments.signature,
        engine=arguments.engine,
        seed=arguments.seed,
        featurizer=featurizer,
    )


def _with_outputs(episode: Episode, outputs: Mapping[str, NDArray[Any]]) -> Episode:
    def kept_name(name: str) -> str:
        prefixes = itertools.chain(["recorded"], (f"recorded_{number}" for number in itertools.count(2)))
        candidates = (f"{prefix}_{name}" for prefix in prefixes)
        return next(free for free in candidates if free not in episode and free not in outputs)

    columns = {kept_name(name) if name in outputs else name: column for name, column in episode.items()}
    return episode.replace(columns=columns | dict(outputs))
