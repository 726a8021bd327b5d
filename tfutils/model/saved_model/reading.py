"""Reads a SavedModel with TensorFlow's graph loader, which needs none of the libraries that wrote it."""

import os
import re
import shutil
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from tfutils.errors import ModelError
from tfutils.model.folder import GRAPH_FILES, ModelFiles
from tfutils.model.matching.copies import copy_of, remove_copy
from tfutils.quiet_tensorflow import import_tensorflow, without_stderr

tf = import_tensorflow()

from tensorflow.python.saved_model.loader_impl import (  # noqa: E402
    SavedModelLoader,
    get_asset_tensors,
    get_init_op,
)

Tags = str | Iterable[str] | None
RANDOM_OPS = frozenset(
    {"Multinomial", "RandomUniform", "RandomUniformInt", "RandomStandardNormal", "TruncatedNormal"}
    | {"ParameterizedTruncatedNormal", "RandomGamma", "RandomPoisson", "RandomPoissonV2", "RandomShuffle"}
)
CALL_OPS = frozenset({"PartitionedCall", "StatefulPartitionedCall"})
# The passes of Grappler that change no value. Others turn x / c into x * (1 / c), regroup sums and fuse ops.
_EXACT_PASSES = ("pruning", "function", "loop", "dependency")
_SESSION_CONFIG = tf.compat.v1.ConfigProto(
    device_count={"GPU": 0},
    allow_soft_placement=True,
    graph_options={"rewrite_options": {"optimizers": _EXACT_PASSES}},
)
# Each keeps a function from being inlined, or hands it to XLA, which rewrites arithmetic as Grappler does.
_COMPILER_HINTS = ("_XlaMustCompile", "_XlaCompile", "_noinline", "api_implements", "api_preferred_device")


class SavedModel:
    """One graph of a SavedModel. Nothing in it runs until `start_session`.

    TensorFlow reads only from folders, and gets a private copy: the model's own may have been exported over.
    """

    def __init__(self, files: ModelFiles, tags: Tags = None) -> None:
        self._files, self.folder = files, files.folder
        with copy_of(files, GRAPH_FILES) as copy, self.failures_as_model_errors("its graph cannot be read"):
            graphs = SavedModelLoader(str(copy)).saved_model.meta_graphs
        self.tag_sets = [sorted(graph.meta_info_def.tags) for graph in graphs]
        self.tags = self._choose_tags(tags)
        self.meta_graph = graphs[self.tag_sets.index(self.tags)]
        drop_compiler_hints(self.meta_graph.graph_def)
        self._restore_keras_variables()

    def seed_random_ops(self, seed: int | None) -> None:
        """Replaces the seeds that were saved, which would repeat the same draws in every process."""
        generator = np.random.default_rng(seed)
        for node in all_nodes(self.meta_graph.graph_def):
            if node.op in RANDOM_OPS:
                node.attr["seed"].i, node.attr["seed2"].i = generator.integers(1, 2**63, 2).tolist()

    def start_session(self) -> Any:
        """A session with the variables restored, and the assets and tables ready."""
        has_assets = any(name.startswith("assets/") for name in self._files)  # ops may read those at any time
        with copy_of(self._files, self._files, keep=has_assets) as copy:
            session = self._restored_session(copy)
        if has_assets:
            shutil.rmtree(copy / "variables", ignore_errors=True)
            weakref.finalize(session, remove_copy, copy, os.getpid())
        return session

    def _restored_session(self, copy: Path) -> Any:
        _run_a_first_session()
        session = tf.compat.v1.Session(graph=tf.Graph(), config=_SESSION_CONFIG)
        with self.failures_as_model_errors("it cannot be loaded"), session.graph.as_default():
            has_variables = any(
                node.op in ("VarHandleOp", "VariableV2") for node in self.meta_graph.graph_def.node
            )
            index = copy / "variables" / "variables.index"
            if has_variables and self.meta_graph.HasField("saver_def") and not index.is_file():
                raise ModelError(f"{self.folder}: its weights are missing: there is no {index}")
            loader = SavedModelLoader(str(copy))
            loader.get_meta_graph_def_from_tags(self.tags).CopyFrom(self.meta_graph)  # with all our changes
            loader.load(session, self.tags, clear_devices=True)
            if get_init_op(self.meta_graph) is None:  # TensorFlow Transform leaves its tables to the reader
                assets = get_asset_tensors(str(copy), self.meta_graph)
                session.run(session.graph.get_collection(tf.compat.v1.GraphKeys.TABLE_INITIALIZERS), assets)
        return session

    @contextmanager
    def failures_as_model_errors(self, what: str) -> Iterator[None]:
        try:
            yield
        except (tf.errors.OpError, OSError, ValueError, RuntimeError, KeyError, TypeError) as error:
            raise ModelError(f"{self.folder}: {what}: {tensorflow_message(error)}") from error

    def _restore_keras_variables(self) -> None:
        """Keras 3 has a copy of each variable restored, while its functions read the original."""
        nodes = {node.name: node for node in self.meta_graph.graph_def.node}
        restore = nodes.get(self.meta_graph.saver_def.restore_op_name.partition(":")[0])
        if restore is None or restore.op not in CALL_OPS:
            return
        for position, name in enumerate(restore.input):
            copying = nodes.get(f"{name}/Initializer/ReadVariableOp")
            if copying is not None and copying.input[0] not in restore.input:
                restore.input[position] = copying.input[0]

    def _choose_tags(self, tags: Tags) -> list[str]:
        if tags is None and len(self.tag_sets) == 1:
            return self.tag_sets[0]
        words = ["serve"] if tags is None else tags.split(",") if isinstance(tags, str) else tags
        wanted = sorted({word.strip() for word in words})
        if wanted not in self.tag_sets:
            listing = "; ".join(",".join(tag_set) for tag_set in self.tag_sets) or "none"
            raise ModelError(
                f"{self.folder}: no graph has the tags {','.join(wanted)}. Its tag sets: {listing}"
            )
        return wanted


@cache
def _run_a_first_session() -> None:
    """A process's first run prints a line, unless TensorFlow was told otherwise before it was imported."""
    with without_stderr(), tf.compat.v1.Session(graph=tf.Graph(), config=_SESSION_CONFIG) as session:
        session.run(tf.no_op())


def all_nodes(graph_def: Any) -> Iterator[Any]:
    """Every NodeDef, those inside functions too."""
    yield from graph_def.node
    for function in sorted(graph_def.library.function, key=lambda f: f.signature.name):
        yield from function.node_def


def drop_compiler_hints(graph_def: Any) -> None:
    for owner in (*all_nodes(graph_def), *graph_def.library.function):
        for hint in _COMPILER_HINTS:
            owner.attr.pop(hint, None)
    for node in all_nodes(graph_def):
        if node.op in CALL_OPS:  # a call that is not inlined is optimised by its own settings
            node.attr.pop("config", None)
            node.attr["config_proto"].s = _SESSION_CONFIG.SerializeToString(deterministic=True)


def tensorflow_message(error: Exception) -> str:
    """The cause, without the stack of the program that once built the graph."""
    while isinstance(error.__context__, tf.errors.OpError):
        error = error.__context__
    text = error.message if isinstance(error, tf.errors.OpError) else str(error)
    return " ".join(re.sub(r"\{\{function_node [^}]*\}\}|\[\[|\]\]|\{\{|\}\}", "", text).split())[:1000]
