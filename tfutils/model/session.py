"""One fixed run of a TensorFlow session, as a function from arrays to arrays."""

import ctypes
from typing import Any

from numpy.typing import NDArray

from tfutils.errors import EvaluationError
from tfutils.model.saved_model import SavedModel, tensorflow_message, tf

from tensorflow.core.protobuf.config_pb2 import CallableOptions  # isort: skip


class SessionCall:
    """It can be pickled until it has started."""

    def __init__(self, model: SavedModel, fed: list[str], fetched: list[str]) -> None:
        self._model, self._fed, self._fetched = model, fed, fetched
        self._session: Any = None
        self._callable: Any = None

    def start(self) -> None:
        self._session = self._model.start_session()
        graph = self._session.graph
        with self._model.failures_as_model_errors("it cannot be run"), graph.as_default():
            # A callable refuses to fetch a tensor twice, or one that is fed.
            fetches = [tf.identity(graph.get_tensor_by_name(name)).name for name in self._fetched]
            options = CallableOptions(feed=self._fed, fetch=fetches)
            self._callable = self._session._make_callable_from_options(options)

    def __call__(self, *feeds: NDArray[Any]) -> list[Any]:
        if self._callable is None:
            self.start()
        try:
            return self._callable(*feeds)  # type: ignore[no-any-return]
        except tf.errors.OpError as error:
            raise EvaluationError(tensorflow_message(error)) from None

    def close(self) -> None:
        self._callable = None
        if self._session is not None:
            self._session.close()
        self._session = None

    def abandon(self) -> None:
        """After a fork. Even deleting the session would wait for its lost threads, so it is never deleted."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object((self._session, self._callable)))
        self._session = self._callable = None
