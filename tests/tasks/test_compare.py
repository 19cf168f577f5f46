import shutil

import numpy as np
from PIL import Image

import vclcli
from tests.kit.commands import TINY


def test_one_table_holds_what_retrieve_gives_and_the_curves_are_drawn(vcl, data, run):
    other = vclcli.pretrain(
        "moco", data, settings=TINY | {"backbone": "two_stream", "view": "rgb", "second_look": True}, steps=20
    ).run
    result = vcl("compare", run, other, "--k", 1, 3, "--out", "curves.png", "--json")
    assert "equal terms" not in result.err
    assert [row["recipe"] for row in result.rows] == ["quick", "moco"]
    for row in result.rows:
        alone = vcl("retrieve", "--data", data, "--checkpoint", row["run"], "--k", 1, 3, "--json").json
        assert (row["recall"], row["untrained"]) == (alone["recall"], alone["untrained"])
    colours = {tuple(each) for each in np.asarray(Image.open("curves.png"))[:, :1000, :3].reshape(-1, 3)}
    assert {(31, 119, 180), (255, 127, 14)} <= colours
    assert (44, 160, 44) not in colours


def test_runs_of_one_recipe_show_their_differences_and_unequal_terms_are_named(vcl, twenty):
    for size in (24, 16):
        vclcli.pretrain("quick", twenty, settings=TINY | {"size": size}, steps=1)
    result = vcl("compare")
    assert "They differ in size." in result.err
    heading, first, second, _ = result.out.splitlines()
    assert "R@1" not in heading
    assert first.endswith("size=24")
    assert second.endswith("size=16")


def test_a_name_stays_text_and_a_lone_checkpoint_will_do(vcl, tmp_path, run):
    name = r"[red]$\bad{$ _猫"
    (tmp_path / name).mkdir()
    shutil.copy(run / "checkpoint.pt", tmp_path / name)
    assert name in vcl("compare", name, "--no-recall", "--out", "curves.svg").out


def test_a_wrong_call_is_refused(vcl, run):
    vcl("compare").fails(2, "no run here")
    vcl("compare", run, "nowhere").fails(2, "nowhere")
    vcl("compare", run, "--out", "curves.txt").fails(2, "curves.txt", ".png")
