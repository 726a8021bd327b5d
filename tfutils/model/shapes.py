"""Shapes that a graph leaves partly open: None for a size, or for a whole shape of unknown rank."""

from typing import TypeGuard

Shape = tuple[int | None, ...] | None


def is_static(shape: Shape) -> TypeGuard[tuple[int, ...]]:
    return shape is not None and None not in shape


def with_batch_of_one(shape: Shape) -> Shape:
    return (1, *shape[1:]) if shape and shape[0] is None else shape


def fit(sizes: tuple[int, ...], shape: Shape) -> tuple[int, ...] | None:
    """`shape` with its open sizes filled so that it differs from `sizes` only in 1s; None if it cannot."""
    if shape is None:
        return sizes
    if len(sizes) == len(shape) and all(
        known in (None, size) for size, known in zip(sizes, shape, strict=True)
    ):
        return sizes
    return _fit_from_the_right(tuple(size for size in sizes if size != 1), shape)


def _fit_from_the_right(sizes: tuple[int, ...], shape: tuple[int | None, ...]) -> tuple[int, ...] | None:
    # From the right, so that the size left over for a 1 is the batch.
    if not shape or len(sizes) > len(shape):
        return None if sizes else ()
    takes_a_size = sizes and shape[-1] in (None, sizes[-1])
    if takes_a_size and (rest := _fit_from_the_right(sizes[:-1], shape[:-1])) is not None:
        return (*rest, sizes[-1])
    if shape[-1] in (None, 1) and (rest := _fit_from_the_right(sizes, shape[:-1])) is not None:
        return (*rest, 1)
    return None


def shape_text(shape: Shape) -> str:
    if shape is None:
        return "[any shape]"
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"
