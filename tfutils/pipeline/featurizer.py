"""The stage between an evaluation script's own data and the model's tensors."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tfutils.errors import SpecError
from tfutils.specs import TensorSpec

Template = TensorSpec | Sequence[TensorSpec] | Mapping[str, TensorSpec]


class Featurizer:
    """Turns raw data into a model's input, in two stages. Only `process_input` must be written.

    `process_input` is free Python. `process_batch` is purely numerical, so that a `ModelEvaluator` can
    compile it together with the model.
    """

    def process_input(self, raw: Any) -> Any:
        """Any Python data as one tensor, or a mapping of them by name, with the batch first."""
        raise NotImplementedError(f"{type(self).__name__} must define process_input")

    def process_batch(self, batch: Any) -> Any:
        """What `process_input` gave, as the model's inputs. It is traced, so write it with TensorFlow ops."""
        return batch

    def batch_template(self, batch_size: int) -> Template | None:
        """The specs of what `process_batch` takes; every shape starts with `batch_size`."""
        if not self._uses(Featurizer.process_batch):
            # Without a template nothing is compiled, and the model would get the raw numbers.
            raise SpecError(
                f"{type(self).__name__} has a process_batch, so it must define batch_template too"
            )
        return None

    def cache_key(self) -> str | None:
        """Text that changes whenever `process_batch` would, or None to have it traced at every start."""
        return None

    def input_stage(self, needed: Sequence[TensorSpec]) -> Callable[[Any], Any]:
        """`process_input` for an evaluator that needs just these inputs. It may give packed records."""
        return self.process_input

    def _uses(self, process_batch: object) -> bool:
        return getattr(self.process_batch, "__func__", None) is process_batch
