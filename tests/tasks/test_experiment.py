"""Several recipes, seeds and values of a key, trained by one command."""

from pathlib import Path

import numpy as np
import pytest
import torch

import vclcli
from tests.kit import commands
from tests.kit.commands import TINY, TINY_FLAGS
from tests.kit.steps import after_each_step
from tests.kit.stored import load_run_weights


def assert_same_weights(run, other):
    torch.testing.assert_close(load_run_weights(Path(run)), load_run_weights(Path(other)), atol=0, rtol=0)


def test_each_combination_is_the_run_that_it_would_be_alone(vcl, data):
    words = ("moco", "simclr", "--seed", 0, 5, "--sweep", "temperature=0.1,0.3", "--steps", 2, *TINY_FLAGS)
    rows = vcl("pretrain", *words, "--data", data, "--out", "all", "--json").rows
    assert [Path(row["run"]).name for row in rows] == [
        f"{recipe}_temperature={temperature}_seed={seed}"
        for recipe in ("moco", "simclr")
        for temperature in (0.1, 0.3)
        for seed in (0, 5)
    ]
    assert len({row["loss"] for row in rows}) == 8
    alone = vclcli.pretrain("simclr", data, settings=TINY | {"temperature": 0.3, "seed": 5}, steps=2)
    assert_same_weights(rows[-1]["run"], alone.run)


def test_the_same_command_carries_on_after_a_kill(vcl, data):
    def words(out):
        flags = ("--steps", 20, "--set=save_seconds=0.01", *TINY_FLAGS, "--data", data, "--out", out)
        return ("pretrain", "cvrl", "--seed", 0, 1, 2, *flags)

    process = commands.start_vcl(*words("killed"))
    commands.wait_for(Path("killed/cvrl_seed=1/checkpoint.pt").exists)
    process.kill()
    process.communicate()
    done = sum(vclcli.info(file.parent).steps for file in Path("killed").glob("*/checkpoint.pt"))
    assert 20 <= done < 60

    steps = []
    with after_each_step(steps.append):
        assert vcl(*words("killed")).exit_code == 0
    assert len(steps) == 60 - done
    vclcli.experiment("cvrl", data, "whole", seeds=[1], settings=TINY, steps=20)
    assert_same_weights("killed/cvrl_seed=1", "whole/cvrl_seed=1")


@pytest.mark.parametrize(
    ("words", "phrases"),
    [
        (["moco", "byol", "--sweep", "temperature=0.1,0.2"], ["byol", "temperature"]),
        (["moco", "--sweep", "loss=info_nce,nonsense"], ["nonsense"]),
        (["moco", "mocco"], ["mocco", "moco"]),
        (["moco", "--sweep", "queue=4,8", "--set", "queue=2"], ["queue", "twice"]),
        (["moco", "--sweep", "queue"], ["--sweep"]),
        (["moco", "--sweep", "queue=4", "8"], ["8", "commas"]),
        (["moco", "--seed", *range(501)], ["501", "500"]),
    ],
    ids=lambda words: str(words[:3]),
)
def test_a_fault_in_any_run_is_found_before_the_first_trains(vcl, data, words, phrases):
    vcl("pretrain", *words, "--steps", 1, *TINY_FLAGS, "--data", data, "--out", "all").assert_fails(
        2, *phrases
    )
    assert not Path("all").exists()


def test_other_runs_in_the_folder_are_never_replaced_or_passed_off(vcl, data):
    words = ("pretrain", "moco", "--seed", 0, 1, *TINY_FLAGS, "--data", data, "--out", "all", "--json")
    vcl(*words, "--steps", 1)
    vcl(*words, "--steps", 1, "--set", "temperature=0.5").assert_fails(2, "temperature is", "--overwrite")
    vcl(*words, "--steps", 2).assert_fails(2, "steps is 1", "--resume")
    assert [row["steps"] for row in vcl(*words, "--steps", 2, "--resume").rows] == [2, 2]


def test_a_later_seed_joins_its_row_and_a_run_that_diverged_is_named(vcl, data):
    words = ("pretrain", "moco", "--steps", 1, *TINY_FLAGS, "--data", data, "--out", "all")
    vcl(*words, "--seed", "0,1")
    vcl(*words, "--seed", 2)
    vcl(*words, "--seed", 3, "--steps", 30, "--sweep", "learning_rate=1e6").assert_fails(
        1, "1 of 1 runs failed"
    )
    result = vcl("compare", "all", "--no-recall", "--json")
    assert [row["row"]["seeds"] for row in result.rows] == [[0, 1, 2]] * 3
    assert "moco_learning_rate=1e6_seed=3" in result.stderr


def test_python_takes_arrays_and_refuses_nested_values(data):
    assert len(vclcli.experiment("moco", data, seeds=np.arange(2), settings=TINY, steps=1)) == 2
    with pytest.raises(vclcli.UsageError, match="single values"):
        vclcli.experiment("moco", data, sweep={"milestones": [[0.1], [0.2]]})


def test_a_run_that_fails_does_not_stop_the_others(vcl, data):
    words = (
        "speednet",
        "simclr",
        "--steps",
        1,
        *TINY_FLAGS,
        "--set=frames=8",
        "--data",
        data,
        "--out",
        "all",
    )
    vcl("pretrain", *words).assert_fails(1, "1 of 2 runs failed", "speednet", "Lower frames")
    assert vclcli.info("all/simclr").steps == 1
