"""Walks a graph without recursion, since a model can be deeper than Python's stack."""

from collections.abc import Callable, Hashable, Iterable


def postorder[Item](
    roots: Iterable[Item], children: Callable[[Item], Iterable[Item]], key: Callable[[Item], Hashable] = id
) -> list[Item]:
    """Everything reachable from the roots, once, with children before their parents."""
    order: list[Item] = []
    seen = set()
    path: list[Item] = []
    pending = [iter(roots)]
    while pending:
        for item in pending[-1]:
            if key(item) not in seen:
                seen.add(key(item))
                path.append(item)
                pending.append(iter(children(item)))
                break
        else:
            pending.pop()
            if path:
                order.append(path.pop())
    return order
