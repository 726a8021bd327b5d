import json
import re

import pytest

from tfutils.learning.explaining.meanings import meanings
from tfutils.llvm.hosting.advisors import ADVISORS


@pytest.mark.parametrize("advisor", ADVISORS)
def test_the_specs_and_the_docs_say_the_same(root, advisor):
    ours = {name: (entry["unit"], entry["meaning"]) for name, entry in meanings()[advisor].items()}
    for spec in json.loads((root / "specs" / advisor / "features.json").read_text()):
        assert (spec["unit"], spec["meaning"]) == ours[spec["name"]]
    section = (root / "docs/features.md").read_text().split(f"## {advisor.title()}\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| `(\w+)` \| (.*) \| (.*) \|$", section, re.MULTILINE)
    assert {name: (unit, meaning) for name, unit, meaning in rows} == ours
