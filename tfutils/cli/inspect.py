"""`tfutils inspect MODEL`: what a model takes and gives, and which engine would run it."""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfutils.cli.viewing import printable, table
from tfutils.errors import ModelError
from tfutils.files import write_files
from tfutils.model.inspection import inspect_model
from tfutils.model.shapes import shape_text
from tfutils.specs.files import OUTPUT_SPEC_FILE

_SPEC_FILES = {"input_spec.json": "input_specs", OUTPUT_SPEC_FILE: "output_specs"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a SavedModel's folder, or a TFLite file")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument("--signature", metavar="S", help="the signature to choose an engine and specs for")
    parser.add_argument("--tags", metavar="T", help="the graph's tags, separated by commas")
    parser.add_argument("--write-specs", metavar="DIR", help=f"write {' and '.join(_SPEC_FILES)} there")


def run(arguments: argparse.Namespace) -> int:
    report = inspect_model(arguments.model, arguments.tags, arguments.signature)
    if arguments.write_specs:
        _write_specs(report, Path(arguments.write_specs))
    print(json.dumps(report, indent=2) if arguments.json else "\n".join(map(printable, _lines(report))))
    return 0


def _lines(report: dict[str, Any]) -> Iterator[str]:
    yield f"Model: {report['path']}"
    if report["format"] == "TFLite":
        yield "Format: TFLite"
    else:
        yield f"Tag sets: {'; '.join(map(','.join, report['tag_sets']))}"
    for name, signature in report["signatures"].items():
        rows = [
            [
                "unused input" if side == "input" and tensor["key"] in signature["unused_inputs"] else side,
                *(str(tensor[field]) for field in ("key", "name", "port", "type")),
                shape_text(tensor["shape"]),
            ]
            for side in ("input", "output")
            for tensor in signature[f"{side}s"]
        ]
        yield ""
        yield f"Signature {name!r}{' (the one evaluated)' if name == report['signature'] else ''}"
        yield from table(["", "key", "tensor", "port", "type", "shape"], rows, range(6)).splitlines()
    if (output_spec := report["output_spec"]) is None:
        absent = "there is none, so the outputs are the signature's"
        verdict = "not checked" if report["has_output_spec"] else absent
    else:
        verdict = "agrees with the graph" if output_spec["agrees"] else f"DISAGREES: {output_spec['problem']}"
    yield ""
    yield f"{OUTPUT_SPEC_FILE}: {verdict}"
    yield f"Engine: {report['engine'] or 'none'} ({report['engine_reason']})"


def _write_specs(report: dict[str, Any], folder: Path) -> None:
    if report["engine"] is None:
        raise ModelError(f"there are no specs to write: {report['engine_reason']}")
    if None in (report["input_specs"], report["output_specs"]):
        raise ModelError("there are no specs to write: the model leaves sizes open that only you can choose")
    if existing := [str(folder / name) for name in _SPEC_FILES if (folder / name).exists()]:
        raise ModelError(f"{' and '.join(existing)} would be overwritten; give another folder")
    folder.mkdir(parents=True, exist_ok=True)
    write_files(
        {str(folder / name): json.dumps(report[key], indent=2) + "\n" for name, key in _SPEC_FILES.items()}
    )
    print(f"Wrote {' and '.join(_SPEC_FILES)} to {folder}.", file=sys.stderr)
