"""What the user is told when the Hub refuses, or when a repository's history gives away what a trunk hides."""

import warnings
from pathlib import Path

import pytest

from lprm import LprmError, LprmWarning, NiaqueRegressor
from lprm.hub import publishing
from tests.hub_server import WRITE_TOKEN, Repo

MODEL = Path(__file__).parents[1] / "fixtures" / "v1" / "model"
WHOLE = {path.name: path.read_bytes() for path in MODEL.iterdir()}


@pytest.fixture
def push(monkeypatch):
    monkeypatch.setattr("lprm.hub.cards.find_spec", lambda name: None)  # a card without its plot is much quicker
    model = NiaqueRegressor.from_pretrained(MODEL)
    return lambda name, **options: model.push_to_hub(name, token=WRITE_TOKEN, **options)


@pytest.mark.parametrize(
    ("part", "status", "body", "said", "unsaid"),
    [
        ("validate-yaml", 400, {"errors": [{"message": '"base_model" is not valid'}]}, '"base_model" is not', "later"),
        ("/commit/", 403, {"error": "Private repository storage limit reached"}, "storage limit reached", "permission"),
        ("/create", 403, {"error": "You lack the rights to create a model"}, "no permission.*lack the rights", "later"),
        ("/commit/", 400, {"error": f"Bad header: Bearer {WRITE_TOKEN}"}, "Bad header", WRITE_TOKEN),
        ("/commit/", 400, {"error": "See https://store.example/x?Signature=secret"}, "store.example", "secret"),
        ("/commit/", 503, {"error": "Down for maintenance"}, "maintenance.*Try again later", "permission"),
    ],
)
def test_the_hubs_reason_is_passed_on(part, status, body, said, unsaid, hub, push, monkeypatch):
    monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda seconds: None)  # between its retries
    monkeypatch.setitem(hub.refusals, part, (status, body))
    with pytest.raises(LprmError, match=said) as caught:
        push(f"me/refused-{part.strip('/')}")
    assert unsaid not in str(caught.value)


@pytest.mark.parametrize("where", ["head", "deleted", "branch"])
def test_a_trunk_over_a_whole_model_warns_before_anything_is_sent(where, hub, push):
    repo = hub.repos[name := f"me/history-{where}"] = Repo()
    commit = repo.commit(WHOLE, "other" if where == "branch" else "main")
    if where == "deleted":
        repo.commit({})
    before = dict(repo.commits), dict(hub.blobs)
    with warnings.catch_warnings(action="error", category=LprmWarning), pytest.raises(LprmWarning, match=commit[:7]):
        push(name, trunk_only=True)
    assert (repo.commits, hub.blobs) == before


def test_a_history_of_trunks_gets_no_warning_unless_it_is_too_long_to_check(hub, push, monkeypatch):
    with warnings.catch_warnings(action="error", category=LprmWarning):
        for _ in range(2):
            push("me/trunks", trunk_only=True)
    monkeypatch.setattr(publishing, "MOST_COMMITS", 1)
    with pytest.warns(LprmWarning, match="Not all commits"):
        push("me/trunks", trunk_only=True)
