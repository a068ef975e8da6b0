"""The constraints file of `make test-floors`."""

from importlib import metadata

import pytest
from packaging.version import Version

from tools.floors import floors
from tools.results import ROOT

PROJECT = """
[project]
name = "ours"
dependencies = ["plain>=1.2", "capped>=5.17,<6", {}]
[project.optional-dependencies]
more = ["with-extra[fast]>=2; sys_platform == 'linux'", "ours[other]"]
dev = ["linter"]
"""


def test_each_requirement_of_users_is_pinned_to_its_floor(tmp_path):
    (file := tmp_path / "pyproject.toml").write_text(PROJECT.format(""))
    assert floors(file) == {"plain": "1.2", "capped": "5.17", "with-extra": "2"}
    file.write_text(PROJECT.format('"unbounded<3"'))
    with pytest.raises(SystemExit, match="unbounded<3"):
        floors(file)


def test_the_tests_run_on_versions_that_we_support():
    declared = floors(ROOT / "pyproject.toml")
    installed = {name: package.version for name in declared for package in metadata.distributions(name=name)}
    assert "torch" in installed
    assert [name for name, version in installed.items() if Version(version) < Version(declared[name])] == []
