"""The Python of the README and the manual runs, and the manual names every key of a recipe."""

import re
from pathlib import Path

import pytest

from lprm import locate
from lprm.fitting import hyperparameters
from lprm.hub.folders import Bundle
from lprm.pretraining.kinds.niaque import NiaqueRecipe
from tests.hub_server import WRITE_TOKEN

pytestmark = pytest.mark.usefixtures("small_learners")

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"```python\n(.*?)```", re.S)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if BLOCK.search(page.read_text("utf-8"))
]


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_TOKEN", WRITE_TOKEN)
    for name in ("_STEPS", "_STUDENT_STEPS"):
        monkeypatch.setattr(hyperparameters, name, [10] * len(getattr(hyperparameters, name)))
    exec("\n".join(BLOCK.findall(page.read_text("utf-8"))), {})
    printed = capsys.readouterr().out
    assert printed and "nan" not in printed


def test_every_recipe_key_is_documented():
    manual = (ROOT / "docs" / "recipes.md").read_text("utf-8")
    assert [key for key in NiaqueRecipe().flat() if f"`{key}`" not in manual] == []


def test_the_default_model_is_small_and_has_its_card():
    bundle = Bundle.load("default")
    assert not bundle.processor.tables and not bundle.record.tables
    assert sum(path.stat().st_size for path in locate.DEFAULT_MODEL.iterdir()) < 3e6
    assert bundle.record.remarks in (ROOT / "model_cards" / "niaque-context" / "README.md").read_text("utf-8")
