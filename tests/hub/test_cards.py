"""What a card and a record say of a pretrained model."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

from lprm import locate
from lprm.hub.folders import Bundle
from lprm.hub.record import HeldOut, TableRecord

ROOT = Path(__file__).parents[2]
HELD_OUT = HeldOut(crps=0.9487, baseline="a <b>fit</b> from scratch", rows=200, tables={"easy": 0.75, "[x](y)|": 1.2})


def with_record(bundle, **changes):
    return replace(bundle, record=bundle.record.model_copy(update=changes))


def test_every_card_begins_with_the_install_line_of_the_readme(saved):
    assert "`pip install .`" in (ROOT / "README.md").read_text("utf-8")
    for folder in (saved, locate.DEFAULT_MODEL, *(ROOT / "model_cards").iterdir()):
        assert re.match(r"\s*# .*\n\n```sh\npip install \. +# in a clone", ModelCard.load(folder / "README.md").text)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["niaque", "context"])
def test_a_card_shows_the_held_out_scores_and_a_trunk_hides_their_names(kind, run, tmp_path):
    bundle = with_record(Bundle.load(run / "model" if kind == "niaque" else "default"), heldout=HELD_OUT)
    bundle.save(tmp_path / "whole")
    assert Bundle.load(tmp_path / "whole").record.heldout == HELD_OUT
    card = ModelCard.load(tmp_path / "whole" / "README.md")
    page = MarkdownIt().enable("table").render(card.text)
    assert re.search(r"<td>\[x\]\(y\)\|</td>\s*<td[^>]*>1\.200<.*<td>easy</td>\s*<td[^>]*>0\.750<", page, re.S)
    assert "<b>" not in page and card.data.eval_results[0].metric_value == 0.9487

    bundle.trunk().save(tmp_path / "trunk")
    summary = "On 2 tables that pretraining never saw, with up to 200 training rows each, CRPS is **0.949** times"
    assert summary in card.text and summary in (tmp_path / "trunk" / "README.md").read_text("utf-8")
    assert not any(b"easy" in path.read_bytes() for path in (tmp_path / "trunk").iterdir())


@pytest.mark.slow
def test_the_record_and_the_card_of_100_000_tables_are_small(run, tmp_path):
    bundle = Bundle.load(run / "model")
    record, names = bundle.record, [f"table-{index}" for index in range(100_000)]
    tables = [TableRecord(name=name, rows=i, license="MIT" if i else "CC0") for i, name in enumerate(names)]
    results = record.results.model_copy(update={"by_table": dict.fromkeys(names, record.results.pooled)})
    recipe = record.recipe | {"data": {"weights": dict.fromkeys(names, 1.0)}}
    large = with_record(bundle, n_tables=len(names), tables=tables, results=results, recipe=recipe)
    replace(large, record=large.record.abridged()).save(tmp_path / "m")

    card = (tmp_path / "m" / "README.md").read_text("utf-8")
    assert len(card) < 40_000 and (tmp_path / "m" / "training.json").stat().st_size < 600_000
    assert all(
        words in card for words in ("100,000 tables", "| table-99999 | 99,999 |", "| CC0 | 1 |", "| MIT | 99,999")
    )
    assert record.abridged() == record
