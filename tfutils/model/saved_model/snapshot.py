"""Gives TensorFlow, which reads only from folders, a private copy of the files that were loaded."""

import os
import shutil
import weakref
from typing import Any

from tfutils.model.folder import GRAPH_FILES, ModelFiles
from tfutils.model.matching.copies import copy_of, remove_copy
from tfutils.model.saved_model.reading import SavedModel, Tags


class Snapshot(SavedModel):
    """A SavedModel that never looks at its folder, which may have been exported over or removed."""

    def __init__(self, files: ModelFiles, tags: Tags = None) -> None:
        self.files = files
        with copy_of(files, GRAPH_FILES) as copy:
            super().__init__(copy, tags)
        self.folder = files.folder

    def start_session(self) -> Any:
        has_assets = any(name.startswith("assets/") for name in self.files)  # ops may read those at any time
        with copy_of(self.files, self.files, keep=has_assets) as copy:
            model = SavedModel(copy, self.tags)
            model.meta_graph.CopyFrom(self.meta_graph)  # with its seeds, and its featurizer
            session = model.start_session()
        if has_assets:
            shutil.rmtree(copy / "variables", ignore_errors=True)
            weakref.finalize(session, remove_copy, copy, os.getpid())
        return session
