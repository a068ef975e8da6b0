"""The package as users get it: built from git or as a wheel, and run outside the checkout."""

import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.helpers import houses, succeed

ROOT = Path(__file__).parents[1]
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform == "win32", reason="the environments are made of symbolic links"),
]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a git repository of its own."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("lprm", "recipes", "tools"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    for command in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "."],
    ):
        succeed(["git", *command], cwd=folder)
    return folder


def install(source, extra, folder):
    """A new environment with lprm, and links to only those packages of this one that lprm declares."""
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    succeed([sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--no-deps", source])
    waiting, seen = [("lprm", extra)], set()
    while waiting:
        name, extra = pair = waiting.pop()
        if pair in seen:
            continue
        seen.add(pair)
        package = next(metadata.distributions(name=name, path=[str(site)] if name == "lprm" else sys.path))
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(package.locate_file(top))
        for need in map(Requirement, package.requires or []):
            if not need.marker or need.marker.evaluate({"extra": extra}):
                waiting += [(need.name, its_extra) for its_extra in {"", *need.extras}]
    return folder / "bin/lprm"


def test_the_base_install_from_git_fine_tunes_and_predicts(repository, tmp_path):
    lprm = install(f"git+{repository.as_uri()}", "", tmp_path / "env")
    houses(60).to_csv(tmp_path / "t.csv", index=False)
    succeed([lprm, "finetune", "t.csv", "--target", "price", "--out", "model", "--max-steps", 5], cwd=tmp_path)
    assert len(succeed([lprm, "predict", "model", "t.csv"], cwd=tmp_path).splitlines()) == 61
    assert (tmp_path / "model/README.md").exists() and not (tmp_path / "model/calibration.png").exists()
    refused = subprocess.run([lprm, "quickstart"], cwd=tmp_path, capture_output=True, text=True)
    assert refused.returncode == 2 and 'pip install ".[demo]"' in refused.stderr


def test_the_wheel_with_all_extras_runs_the_quick_start(repository, tmp_path):
    succeed([sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, repository])
    (wheel,) = tmp_path.glob("*.whl")
    assert {name.split("/")[0].split("-")[0] for name in zipfile.ZipFile(wheel).namelist()} == {"lprm"}
    brief = ["train.steps=10", "model.width=16", "model.embedding_size=8", "model.n_blocks=1"]
    out = succeed([install(wheel, "all", tmp_path / "env"), "quickstart", "--nproc", 2, *brief], cwd=tmp_path)
    assert all(words in out for words in ("true price", "CRPS", "coverage", "Dry run", "Try next"))
    assert '"engine": "deepspeed"' in (tmp_path / "lprm-quickstart/run/run.json").read_text()
    assert (tmp_path / "lprm-quickstart/finetuned/model.safetensors").exists()
