"""Checks that the methods and recipes carry what the manual's reference prints."""

import re

import pytest

import vclcli
from tests.kit.commands import OWN_RECIPES
from vclcli.methods import METHODS

BUILT_IN_METHODS = list(METHODS.built_in)
UNPUBLISHED_RECIPES = {*OWN_RECIPES, "finetune", "linear", "spread", "timeline"}


@pytest.mark.parametrize("name", BUILT_IN_METHODS)
def test_a_method_and_each_of_its_keys_are_described(name):
    method = METHODS[name]
    assert method.__doc__
    descriptions = {key: field.description or "" for key, field in method.Options.model_fields.items()}
    assert [key for key, text in descriptions.items() if not text.endswith(".")] == []


@pytest.mark.parametrize(
    "recipe",
    [each for each in vclcli.recipes() if each.name not in UNPUBLISHED_RECIPES],
    ids=lambda each: each.name,
)
def test_a_published_recipe_and_its_method_link_the_same_paper(recipe):
    (link,) = re.findall(r"^# Paper: (https://arxiv\.org/abs/\d{4}\.\d{5})$", recipe.text, re.MULTILINE)
    (method,) = re.findall(r"^method: (\w+)$", recipe.text, re.MULTILINE)
    assert f"Paper: <{link}>" in METHODS[method].__doc__
