"""A model that holds no rows must not give back anyone's cells. The saved bytes are searched for them."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest

from lprm import LprmWarning, NiaqueRegressor
from lprm.tables.stand_ins import stand_ins


@pytest.fixture(scope="module")
def patients():
    random, n = np.random.default_rng(0), 300
    numbers, person = random.integers(10**8, 10**9, 60), random.integers(60, size=n)
    names = np.array(["".join(random.choice(list("bcdfgklmnprstvz"), 8)) for _ in range(60)])
    illness = random.choice(["asthma", "flu", "gout"], n)
    notes = [f"case {numbers[p]} has {i} see {names[p]}@clinic.example" for p, i in zip(person, illness, strict=True)]
    notes[0] += " xylophonist"
    return pd.DataFrame(
        {
            "notes": notes,
            "patient": names[person],
            "phone": random.integers(10**11, 10**12, n),
            "born": pd.Timestamp("1950-01-01") + pd.to_timedelta(random.integers(18_000, size=n), "D"),
            "salary": random.lognormal(11, 0.4, n).round(2),
            "cost": (1000 + 800 * (illness == "gout") + random.normal(0, 100, n)).round(3),
        }
    )


@pytest.fixture(scope="module")
def stored(patients, tmp_path_factory):
    """The estimator, its folder, and the bytes of everything that it saves."""
    with pytest.warns(LprmWarning, match="could identify a person"):
        regressor = NiaqueRegressor(None, n_members=1, max_steps=60).fit(patients.drop(columns="cost"), patients.cost)
    folder = tmp_path_factory.mktemp("private")
    regressor.save_pretrained(folder / "model")
    regressor.export(folder / "model.onnx")
    files = [path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.suffix != ".png"]
    return regressor, folder / "model", b"\n".join([pickle.dumps(regressor), *files])


@pytest.mark.slow
def test_no_identifier_name_or_rare_word_is_saved(patients, stored):
    regressor, _, content = stored
    words = {*re.findall(r"\d{9}", " ".join(patients.notes)), *patients.patient, "xylophonist"}
    assert len(words) > 100 and not [word for word in words if word.encode() in content]
    assert b"gout" in content and np.corrcoef(regressor.predict(patients), patients.cost)[0, 1] > 0.9


@pytest.mark.slow
def test_no_exact_number_or_date_is_saved(patients, stored):
    content, seconds = stored[2], (patients.born - pd.Timestamp(0)).dt.total_seconds()
    written = {float(text) for text in re.findall(rb"-?\d+(?:\.\d+)?(?:e[-+]?\d{1,2})?", content)}
    for values in (patients.phone, patients.salary, patients.cost, seconds[seconds != 0]):
        values = values.to_numpy(float)
        assert not written & set(values)
        assert not [value for value in values for form in ("<f8", ">f8") if np.array(value, form).tobytes() in content]


@pytest.mark.slow
def test_the_card_and_a_dry_run_say_what_is_kept(stored, cli):
    status, out, _ = cli("publish", stored[1], "someone/model", "--dry-run")
    for text in (" ".join(out.split()), " ".join((stored[1] / "README.md").read_text().split())):
        assert status == 0 and "hold no training rows" in text and "words of free text" in text and "rounded" in text


@pytest.mark.parametrize("seed", range(5))
def test_stand_ins_keep_the_order_and_the_shape_but_no_rare_value(seed):
    random = np.random.default_rng(seed)
    values = np.append(random.lognormal(8, 1, 200).round(2), np.zeros(50))
    hidden = stand_ins(values)
    assert not np.isin(hidden[:200], values).any() and (hidden[200:] == 0).all()
    assert (np.diff(hidden[values.argsort()]) >= 0).all() and np.median(np.abs(hidden[:200] / values[:200] - 1)) < 0.02
    np.testing.assert_allclose(stand_ins(3 * values), 3 * hidden)
