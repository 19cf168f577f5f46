"""Several real processes give what one gives."""

import shutil

import numpy as np
import pytest
import torch

import vclcli
from tests.kit import processes, stored
from tests.kit.commands import COLOUR_SETTINGS, PRETRAIN_RECIPES, TINY
from tests.kit.masked import install_masked_colour
from tests.kit.plugins import EVERY_PART, install_examples

# Five samples divide unevenly. SGD's momentum is the sum of the gradients, and a checkpoint holds it.
EXACT = TINY | {"batch_size": 5, "optimizer": "sgd", "learning_rate": 1e-4, "precision": "fp32"}


def assert_same_training(run, other, but_for=()):
    first, second = (torch.load(f"{each}/checkpoint.pt", weights_only=True) for each in (run, other))
    gradients = [
        torch.cat(
            [state["momentum_buffer"].flatten() for _, state in sorted(each["optimizer"]["state"].items())]
        )
        for each in (first, second)
    ]
    # Most agree to a millionth. But rounding can tip a ReLU, and in so small a batch that shows.
    assert (gradients[0] - gradients[1]).norm() < 2e-2 * gradients[0].norm(), run
    weights = (
        {key: value for key, value in each["weights"].items() if not key.endswith(but_for)}
        for each in (first, second)
    )
    torch.testing.assert_close(*weights, atol=1e-3, rtol=1e-3)


def train_every_recipe_here(twenty, needs):
    """Returns the calls that repeat each run's last two steps on a copy."""
    calls = []
    for name in PRETRAIN_RECIPES:
        # Seven steps pass every warm-up. Two more reach a new epoch, which clusters.
        vclcli.pretrain(name, twenty, f"one/{name}", settings=EXACT | needs(name), steps=7)
        shutil.copytree(f"one/{name}", f"two/{name}")
        resume = {"recipe": name, "data": twenty, "steps": 9, "resume": True}
        vclcli.pretrain(**resume, out=f"one/{name}")
        calls.append(("pretrain", resume | {"out": f"two/{name}"}))
    return calls


def test_every_recipe_resumes_and_every_verb_works_on_two_nodes_as_in_one_process(
    tmp_path, monkeypatch, library, data, run, tints, twenty, needs
):
    """One launch serves all the calls, since starting the nodes takes many seconds."""
    masked = {"recipe": install_masked_colour(tmp_path, monkeypatch), "data": data, "settings": EXACT}
    install_examples(tmp_path / "examples", monkeypatch)
    (tmp_path / "bare.yaml").write_text("view: rgb")
    examples = {
        "arrow": ("arrow", {}),
        "parts": ("moco", EVERY_PART),
        "masking": ("bare.yaml", {"method": "masked"}),
        "remembering": ("bare.yaml", {"method": "remembering"}),
    }

    def calls(where):
        tuned = {
            "data": tints,
            "from_scratch": True,
            "settings": EXACT | COLOUR_SETTINGS | {"batch_size": 5},
            "steps": 2,
        }
        flow = {
            "data": f"{where}/data",
            "settings": EXACT | {"view": "flow", "norm": "group", "chunk_clips": 3},
        }
        shutil.copytree(run, f"{where}/run", ignore=shutil.ignore_patterns("indexes"))
        example_calls = [
            (
                "pretrain",
                {
                    "recipe": recipe,
                    "data": data,
                    "settings": EXACT | settings,
                    "out": f"{where}/{name}",
                    "steps": 2,
                },
            )
            for name, (recipe, settings) in examples.items()
        ]
        experiment = {"recipes": "cvrl", "data": data, "seeds": [0, 1], "settings": EXACT, "steps": 1}
        return [
            *example_calls,
            ("experiment", experiment | {"out": where}),
            ("prepare", {"source": library, "out": f"{where}/data"}),
            ("pretrain", flow | {"recipe": "cvrl", "out": f"{where}/flow", "steps": 1}),
            (
                "pretrain",
                {
                    "recipe": "adapt",
                    "data": data,
                    "settings": EXACT | needs("adapt"),
                    "out": f"{where}/image",
                    "steps": 1,
                },
            ),
            ("pretrain", masked | {"out": f"{where}/masked", "steps": 2}),
            ("embed", {"data": data, "checkpoint": f"{where}/run", "out": f"{where}/x.npz"}),
            ("finetune", tuned | {"out": f"{where}/tuned"}),
            ("finetune", tuned | {"out": f"{where}/adapted", "target": data}),
            ("finetune", tuned | {"out": f"{where}/spread", "recipe": "spread", "labels_per_class": 1}),
            ("finetune", {"data": tints, "checkpoint": run, "linear": True, "out": f"{where}/linear"}),
        ]

    processes.call_on_nodes(calls("two") + train_every_recipe_here(twenty, needs))
    for verb, keywords in calls("one"):
        getattr(vclcli, verb)(**keywords)
    for name in PRETRAIN_RECIPES:
        assert vclcli.info(f"two/{name}").steps == 9
        assert_same_training(f"one/{name}", f"two/{name}")
    assert stored.read_folder_bytes(tmp_path / "two/data") == stored.read_folder_bytes(tmp_path / "one/data")
    assert np.load("two/x.npz")["vectors"] == pytest.approx(np.load("one/x.npz")["vectors"], abs=1e-5)
    for name in ("flow", "image", "masked", "tuned", "adapted", "spread", "cvrl_seed=1", *examples):
        assert_same_training(f"one/{name}", f"two/{name}")
    assert vclcli.info("two/masked").loss == pytest.approx(vclcli.info("one/masked").loss, rel=1e-3)
    torch.testing.assert_close(
        *(stored.load_run_weights(tmp_path / each / "linear") for each in ("one", "two")),
        atol=1e-2,
        rtol=1e-2,
    )
    for name in ("tuned", "linear"):
        assert (tmp_path / "two" / name / "scores.json").read_text() == (
            tmp_path / "one" / name / "scores.json"
        ).read_text()


@pytest.mark.parametrize(
    ("name", "settings"),
    [("cvrl", {"norm": "group"}), ("dpc", {"norm": "frozen"}), ("moco", {"norm": "group"})],
)
def test_the_gradient_cache_and_tiles_equal_the_plain_step(twenty, name, settings):
    for out, saving in (("plain", {}), ("small", {"chunk_clips": 3, "loss_tile": 16})):
        vclcli.pretrain(name, twenty, out, settings=EXACT | settings | saving, steps=2)
    assert_same_training("plain", "small")


def test_the_gradient_cache_keeps_no_activations_and_counts_statistics_once(twenty):
    def kept(chunk):
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(
            lambda x: sizes.append(x.numel() * (x.ndim == 5 and not x.is_leaf)) or x, lambda x: x
        ):
            vclcli.pretrain("cvrl", twenty, str(chunk), settings=EXACT | {"chunk_clips": chunk}, steps=1)
        return sum(sizes)

    assert kept(0) > kept(10) == 0
    # One chunk is the whole batch. Its second pass moves only torch's counter, which nothing reads.
    assert_same_training("0", "10", but_for="num_batches_tracked")
