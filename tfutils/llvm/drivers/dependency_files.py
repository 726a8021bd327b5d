"""The Make rules in which a compiler lists the files that it read."""

import os
import re
from collections.abc import Iterable

_FIRST_RULE = re.compile(r":(?=\s|$)((?:\\\n|[^\n])*)")


def prerequisites(rules: str) -> list[str]:
    """Those of the first rule."""
    found = _FIRST_RULE.search(rules)
    names = re.findall(r"(?:\\[ #]|\S)+", found[1].replace("\\\n", " ") if found else "")
    return [re.sub(r"\\([ #])|\$(\$)", r"\1\2", name) for name in names]


def add_prerequisites(path: str, files: Iterable[str]) -> None:
    """Each file also gets an empty rule, so that Make goes on when it is gone."""
    names = [re.sub("([ #])", r"\\\1", file).replace("$", "$$") for file in files]
    if not names or not os.path.isfile(path):
        return
    with open(path, "r+b") as file:
        rules = os.fsdecode(file.read())
        extended = _FIRST_RULE.sub(lambda rule: " ".join([rule[0], *names]), rules, count=1)
        file.seek(0)
        file.write(os.fsencode(extended + "".join(f"\n{name}:\n" for name in names)))
