import pytest

from lprm.errors import suggestion


@pytest.mark.parametrize(
    ("name", "choices", "meant"),
    [
        ("area", ["garden", "Living area"], "Living area"),
        ("area", ["garden", "livingarea"], "livingarea"),
        ("age", ["garage", "AgeOfBuilding"], "AgeOfBuilding"),
        ("living_area", ["living_are", "Total living area"], "Total living area"),
        ("house", ["house of the year", "houses"], "houses"),
        ("gardn", ["garden", "Living area"], "garden"),
    ],
)
def test_a_choice_that_holds_the_name_is_suggested_first(name, choices, meant):
    assert suggestion(name, choices) == f'Did you mean "{meant}"?'


@pytest.mark.parametrize("name", ["", "a", "zip"])
def test_without_a_near_choice_all_are_listed(name):
    assert suggestion(name, ["garden", "Living area"]) == 'Choose from "garden", "Living area".'
