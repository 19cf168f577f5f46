import subprocess
import sys

import pytest

import vclcli
from tests.kit.commands import TINY, TINY_FLAGS
from vclcli.methods import METHODS as REGISTRY

PLAIN = "# Mine\nsize: 24\nlearning_rate: 1e-3\nsteps: 1\n"


METHODS = """instdisc pirl cmc moco simclr cvrl byol simsiam vicreg swav pcl local-aggregation dim cpc dpc
memdpc tcn wang-gupta multitask seco speednet coclr tclr vicc slic videomae vjepa levjepa moco-image
simclr-image swav-image"""
OTHERS = [
    "quick",
    "motion",
    "moments",
    "sync",
    "adapt",
    "distill",
    "finetune",
    "linear",
    "spread",
    "timeline",
    "mm-sada",
    "avc",
    "mil-nce",
    "mmv",
    "ground",
    "lvs",
    "ez-vsl",
    "appearance",
]


def test_a_printed_recipe_is_ready_to_copy(vcl, tmp_path, data):
    assert [row["name"] for row in vcl("recipes", "--json").rows] == sorted([*METHODS.split(), *OTHERS])
    (tmp_path / "mine.yaml").write_text(vcl("recipes", "quick").stdout)
    runs = [vclcli.pretrain(name, data, settings=TINY, steps=1).run for name in ("quick", "mine.yaml")]
    assert vclcli.info(runs[0]).settings == vclcli.info(runs[1]).settings


def test_a_recipes_header_names_the_verb_that_its_method_declares(tmp_path):
    for recipe in vclcli.recipes():
        declared = REGISTRY[recipe.values()["method"]].cli_verb
        assert f"\n# vcl {declared}" in recipe.text
        assert recipe.verb == declared
    (tmp_path / "mine.yaml").write_text("# vcl pretrain mine.yaml\nmethod: Spread\n")
    assert vclcli.recipes("mine.yaml")[0].verb == "finetune"


def test_listing_the_recipes_with_their_verbs_loads_no_torch():
    code = "import sys, vclcli; [each.verb for each in vclcli.recipes()]; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.parametrize(
    "saved",
    [
        PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.replace(": ", ":\t").replace("learning_rate", "Learning-Rate").encode(),
    ],
)
def test_a_recipe_reads_the_same_however_it_was_saved(tmp_path, data, saved):
    (tmp_path / "mine.yaml").write_bytes(saved)
    settings = vclcli.info(vclcli.pretrain("mine.yaml", data).run).settings
    assert (settings["size"], settings["learning_rate"], settings["steps"]) == (24, 0.001, 1)


@pytest.mark.parametrize(
    ("text", "code", "cause"),
    [
        ("steps: 1\ntemprature: 0.1", 2, "Did you mean 'temperature'?"),
        ("steps: 1\nsteps: 2", 2, "line 2: 'steps' is given twice"),
        ("steps: 1\ntemperature: .nan", 2, "temperature is '.nan'"),
        ("steps: 1.5", 2, "steps is '1.5'"),
        ("size: 24", 2, "how long to train"),
        ("steps: &a 1\nseed: *a", 2, "aliases are not allowed"),
        ("steps: !!python/name:os.getcwd ''", 2, "tags are not allowed"),
        pytest.param("steps: " + "[" * 30_000, 2, "nested values are not allowed", id="deep"),
        pytest.param("#" * 70_000, 1, "larger than the limit", id="large"),
        ("format: 3\nsteps: 1", 1, "newer vcl"),
        ("", 2, "it is empty"),
    ],
)
def test_a_faulty_recipe_is_refused(vcl, tmp_path, data, text, code, cause):
    (tmp_path / "mine.yaml").write_text(text)
    vcl("pretrain", "mine.yaml", "--data", data).assert_fails(code, "mine.yaml", cause)
    assert not (tmp_path / "vcl-work").exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["qiuck"], "Did you mean 'quick'?"),
        (["--set", "backbone=r3d18"], "Did you mean 'r3d_18'?"),
        (["--set", "loss=triplet", "--set", "similarity=bilinear"], "it needs distances"),
        (["--set", "clips=1"], "at least 2"),
        (["--set", "backbone=lstm", "--set", "image_model=resnet19"], "resnet18"),
        (["--set", "image_model=resnet50"], "late_fusion"),
        (["speednet", "--set", "loss=jsd"], "speednet has no key 'loss'"),
        (["tcn", "--set", "cameras=several"], "`group` column"),
        (["--set", "batch_size"], "KEY=VALUE"),
        (["--set", "temperature=inf"], "temperature"),
        (["--minutes", "0"], "minutes"),
        (["--device", "cuda:99"], "no device"),
    ],
)
def test_a_wrong_call_is_refused(vcl, data, words, cause):
    vcl("pretrain", "--data", data, *TINY_FLAGS, *words).assert_fails(2, cause)
