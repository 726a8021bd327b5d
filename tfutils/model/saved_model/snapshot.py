"""Gives TensorFlow, which reads only from folders, a private copy of the files that were loaded."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from tfutils.errors import ModelError, SpecError
from tfutils.model.folder import GRAPH_FILES, ModelFiles
from tfutils.model.saved_model.reading import SavedModel, Tags
from tfutils.specs import LoggedFeatureSpec, load_output_specs
from tfutils.specs.files import OUTPUT_SPEC_FILE


class Snapshot(SavedModel):
    """A SavedModel that never looks at its folder, which may have been exported over or removed."""

    def __init__(self, files: ModelFiles, tags: Tags = None) -> None:
        self.files = files
        with self._copy_of(GRAPH_FILES) as copy:
            super().__init__(copy, tags)
        self.folder = files.folder

    def output_specs(self) -> tuple[LoggedFeatureSpec, ...] | None:
        """The entries of output_spec.json, if there is one."""
        if OUTPUT_SPEC_FILE not in self.files:
            return None
        with self._copy_of([OUTPUT_SPEC_FILE]) as copy:
            return tuple(load_output_specs(copy))

    def start_session(self) -> Any:
        has_assets = any(name.startswith("assets/") for name in self.files)  # ops may read those at any time
        with self._copy_of(self.files, keep=has_assets) as copy:
            model = SavedModel(copy, self.tags)
            model.meta_graph.CopyFrom(self.meta_graph)  # with its seeds, and its featurizer
            session = model.start_session()
        if has_assets:
            shutil.rmtree(copy / "variables", ignore_errors=True)
            weakref.finalize(session, _remove, copy, os.getpid())
        return session

    @contextmanager
    def _copy_of(self, names: Iterable[str], *, keep: bool = False) -> Iterator[Path]:
        with ExitStack() as cleanup:
            try:
                copy = Path(tempfile.mkdtemp(prefix="tfutils-model-"))
                cleanup.callback(_remove, copy, os.getpid())
                for name in self.files.keys() & names:
                    (copy / name).parent.mkdir(parents=True, exist_ok=True)
                    (copy / name).write_bytes(self.files[name])
                yield copy
            except OSError as error:
                raise ModelError(f"{self.files.folder}: TensorFlow needs a copy in TMPDIR: {error}") from None
            except (ModelError, SpecError) as error:
                error.args = (str(error).replace(str(copy), str(self.files.folder)),)
                raise
            if keep:
                cleanup.pop_all()


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # a forked child leaves its parent's copy alone
        shutil.rmtree(folder, ignore_errors=True)
