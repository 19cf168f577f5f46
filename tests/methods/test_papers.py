"""`--paper`, held against numbers that the papers state."""

import pytest

from tests.kit.commands import OWN_RECIPES, PRETRAIN_RECIPES
from vclcli.training.recipes.files import find_recipe
from vclcli.training.recipes.schema import resolve_recipe

RESNET_50 = {"backbone": "late_fusion", "image_model": "resnet50", "frames": 1, "size": 224}
SGD = {"optimizer": "sgd", "learning_rate": 0.03, "batch_size": 256, "epochs": 200}
STATED = {
    "instdisc": RESNET_50 | SGD | {"temperature": 0.07, "schedule": "steps"},
    "moco": RESNET_50 | SGD | {"temperature": 0.2, "momentum": 0.999, "queue": 65536, "schedule": "cosine"},
    "simclr": RESNET_50 | {"optimizer": "lars", "batch_size": 4096, "learning_rate": 0.3 * 4096 / 256},
    "simsiam": RESNET_50 | {"batch_size": 512, "learning_rate": 0.05 * 512 / 256, "predictor_width": 512},
    "vicreg": RESNET_50 | {"batch_size": 2048, "learning_rate": 0.2 * 2048 / 256, "projection_size": 8192},
    "swav": RESNET_50 | {"prototypes": 3000, "queue": 3840, "batch_size": 256},
    "cvrl": {"backbone": "r3d_50", "frames": 16, "size": 224, "batch_size": 1024, "learning_rate": 0.32},
    "dpc": {"backbone": "r2d3d_18", "frames": 5, "size": 128, "context_clips": 5, "future_clips": 3},
    "coclr": {"backbone": "s3d", "frames": 32, "size": 128, "temperature": 0.07, "momentum": 0.999},
    "mil-nce": {"backbone": "s3d", "frames": 32, "fps": 10, "size": 200, "bag": 5},
}


def recipe(name, paper):
    return resolve_recipe(name, find_recipe(name).values(), name, {"paper": paper})


@pytest.mark.parametrize("name", STATED)
def test_a_recipe_has_its_papers_numbers(name):
    settings = recipe(name, paper=True).to_dict()
    assert {key: settings[key] for key in STATED[name]} == pytest.approx(STATED[name])


@pytest.mark.parametrize("name", [name for name in PRETRAIN_RECIPES if name not in OWN_RECIPES])
def test_each_line_for_the_paper_holds_with_the_switch_alone(name):
    lines = find_recipe(name).values()
    plain = {key: value for key, value in lines.items() if not key.startswith("paper.")}
    paper = {key.removeprefix("paper."): value for key, value in lines.items() if key not in plain}
    assert paper.keys() >= {"backbone", "size", "optimizer", "batch_size"}
    assert recipe(name, paper=False) == resolve_recipe(name, plain, name, {})
    assert recipe(name, paper=True).to_dict() == resolve_recipe(name, plain, name, paper).to_dict() | {
        "paper": True
    }
