"""One fixed run of a TensorFlow session, as a function from arrays to arrays."""

import atexit
import ctypes
from typing import Any
from weakref import WeakSet

from numpy.typing import NDArray

from tfutils.errors import EvaluationError
from tfutils.model.saved_model.reading import SavedModel, tensorflow_message, tf
from tfutils.native.denormals import flushing_caller

from tensorflow.core.protobuf.config_pb2 import CallableOptions  # isort: skip


class SessionCall:
    """It can be pickled until it has started."""

    def __init__(self, model: SavedModel, fed: list[str], fetched: list[str]) -> None:
        self._model, self._fed, self._wanted = model, fed, fetched
        self._session: Any = None
        self._callables: dict[bool, Any] = {}

    def start(self) -> None:
        self._session = self._model.start_session()
        _started.add(self)
        graph, self._fetched = self._session.graph, list(self._wanted)
        with graph.as_default():
            for index, name in enumerate(self._fetched):
                if name in self._fed + self._fetched[:index]:  # which a callable would refuse
                    self._fetched[index] = tf.identity(graph.get_tensor_by_name(name)).name
        self._make_callable(in_this_thread=True)

    def __call__(self, feeds: list[NDArray[Any]], in_this_thread: bool) -> list[Any]:
        """Handing ops to TensorFlow's threads pays only for a batch. A large op uses them either way."""
        if self._session is None:
            self.start()
        run = self._callables.get(in_this_thread) or self._make_callable(in_this_thread)
        try:
            return flushing_caller()(run, tuple(feeds))  # type: ignore[no-any-return]
        except tf.errors.OpError as error:
            raise EvaluationError(tensorflow_message(error)) from None

    def close(self) -> None:
        self._callables = {}
        if self._session is not None:
            self._session.close()
        self._session = None

    def abandon(self) -> None:
        """After a fork. Even deleting the session would wait for its lost threads, so it is never deleted."""
        _never_delete((self._session, self._callables))
        self._session, self._callables = None, {}

    def _make_callable(self, in_this_thread: bool) -> Any:
        options = CallableOptions(feed=self._fed, fetch=self._fetched)
        options.run_options.inter_op_thread_pool = -1 if in_this_thread else 0
        with self._model.failures_as_model_errors("it cannot be run"):
            self._callables[in_this_thread] = self._session._make_callable_from_options(options)
        return self._callables[in_this_thread]


_started: WeakSet[SessionCall] = WeakSet()


@atexit.register
def _keep_sessions() -> None:
    """A callable that outlives TensorFlow's modules prints an error as it is deleted.

    Closing it here would fail a later exit handler that still evaluates.
    """
    _never_delete(list(_started))


def _never_delete(value: object) -> None:
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
