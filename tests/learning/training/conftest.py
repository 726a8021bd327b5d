import shutil

import pytest
from small_project import FLAGS, LINK, write_project

from tfutils.learning import train


@pytest.fixture(scope="session")
def sources(require, tmp_path_factory):
    for tool in ("clang++-22", "clang++-19", "ld.lld-22"):
        require(shutil.which(tool), f"{tool} is not installed")
    return write_project(tmp_path_factory.mktemp("project"))


@pytest.fixture(scope="session")
def build():
    return {"compiler": "clang++-22", "flags": FLAGS, "link": LINK}


@pytest.fixture(scope="session")
def trained(sources, build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    return train(sources, folder / "policy", rounds=2, data=folder / "data.parquet", jobs=2, **build)
