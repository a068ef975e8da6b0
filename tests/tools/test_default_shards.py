"""The tables that the packaged model trains on, and those that score it."""

from tools.default_shards import held_out_sources, training_sources
from tools.lprm101.bench import DEVELOPMENT


def test_no_scored_table_is_trained_on_or_tuned_on_or_the_twin_of_a_trained_one():
    scored, trained = held_out_sources("lprm101"), {own.name for own in training_sources("lprm101")}
    names, twins = {own.name for own in scored}, {twin for own in scored for twin in own.twins}
    assert names and trained and {own.role for own in scored} == {"held_out"}
    assert not names & {*trained, *DEVELOPMENT} and not twins & trained
