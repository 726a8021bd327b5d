"""LiteRT's generated Python for the file format.

It is loaded without its package, whose import puts LiteRT's C symbols ahead of TensorFlow's own copies.
"""

from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any


def _load() -> Any:
    package = find_spec("ai_edge_litert")
    name = "ai_edge_litert.schema_py_generated"
    spec = package and PathFinder.find_spec(name, package.submodule_search_locations)
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def names_of(enumeration: type) -> dict[int, str]:
    return {number: name for name, number in vars(enumeration).items() if not name.startswith("_")}


schema = _load()
