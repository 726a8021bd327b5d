"""`tfutils eval MODEL EVENTS...`: the events, with the model's outputs beside their features, and a score."""

import argparse
import contextlib
import itertools
import json
import sys
from collections import Counter
from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from tfutils.errors import DataError, SpecError
from tfutils.learning.scores import REWARD_KINDS, WORST, Scorer
from tfutils.logging import Episode
from tfutils.logging.reading import read_files, specs_by_name
from tfutils.logging.rewriting import Rewriter
from tfutils.logging.writing import input_files
from tfutils.model import ModelEvaluator
from tfutils.model.engines.choice import ENGINES
from tfutils.specs import load_output_specs, load_specs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model's folder or file")
    parser.add_argument("events", nargs="+", metavar="EVENTS", help="a log, a folder, a glob, or - for stdin")
    parser.add_argument("-o", "--output", metavar="FILE", help="a file or FOLDER/ (default: standard output)")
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
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="replace an output that lies among the inputs, whatever it holds",
    )
    scores = parser.add_argument_group("scores", "A log with recorded decisions is scored on standard error.")
    scores.add_argument(
        "--json", action="store_true", help="print the score as JSON; the events are written only with -o"
    )
    scores.add_argument(
        "--recorded", metavar="NAME", help="the column to compare with (default: the decision's name)"
    )
    scores.add_argument(
        "--rewards",
        choices=REWARD_KINDS,
        default="auto",
        help="whether rewards are each event's own, or shared by an episode",
    )
    scores.add_argument(
        "--worst", type=int, default=WORST, metavar="N", help=f"episodes to list (default: {WORST})"
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.json and arguments.output == "-":
        raise SpecError("--json takes standard output; give -o a file for the events, or leave it out")
    is_asked_for = arguments.json or arguments.recorded or arguments.rewards == "own"
    given = specs_by_name(arguments.specs)
    with contextlib.ExitStack() as stack:
        # A mistyped name should not wait for the model to load.
        writer = None
        if arguments.output or not arguments.json:
            output = arguments.output or "-"
            writer = Rewriter(arguments.events, output, arguments.format, overwrite=arguments.overwrite)
            stack.enter_context(writer)
        files = writer.files if writer else input_files(arguments.events, "-")
        model = stack.enter_context(_open_model(arguments))
        scorer = Scorer(model, arguments.recorded, arguments.rewards, arguments.worst)
        seen: Counter[str] = Counter()
        events, problem = 0, ""
        for file, episode in read_files(files, specs_by_name(model.inputs.specs_by_spelling()) | given):
            outputs = None
            try:
                outputs = model.evaluate_batch(episode)
                if not problem:
                    scorer.add(episode, outputs)
            except DataError as error:
                problem = f"{file}: episode {seen[file]}: {error}"
                if outputs is None or is_asked_for:
                    raise DataError(problem) from None
            seen[file] += 1
            events += len(episode)
            if writer:
                writer.write(_with_outputs(episode, outputs))
        score = scorer.result() if is_asked_for or (scorer.episodes and not problem) else None
    print(
        f"Evaluated {events:,} event(s) in {seen.total():,} episode(s) on the {model.engine} engine.",
        file=sys.stderr,
    )
    if score and arguments.json:
        print(json.dumps(score.to_dict(), indent=2, allow_nan=False))
    elif score or problem:
        print(score or f"Not scored: {problem}", file=sys.stderr)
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
