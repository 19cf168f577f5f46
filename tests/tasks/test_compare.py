import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import vclcli
from tests.kit import videos
from tests.kit.commands import TINY
from tests.kit.stored import read_manifest_rows


def test_one_table_holds_what_retrieve_gives_and_the_curves_are_drawn(vcl, data, run):
    other = vclcli.pretrain(
        "moco", data, settings=TINY | {"backbone": "two_stream", "view": "rgb", "second_look": True}, steps=20
    ).run
    result = vcl("compare", run, other, "--k", 1, 3, "--out", "curves.png", "--json")
    assert "equal terms" not in result.stderr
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
    assert "They differ in size." in result.stderr
    *_, first, second, _ = result.stdout.splitlines()
    assert "R@1" not in result.stdout
    assert [first.split(), second.split()] == [["quick", "size=24"], ["quick-2", "size=16"]]


def test_every_real_difference_is_shown_and_no_other(vcl, data):
    moco, simclr = (vclcli.pretrain(name, data, settings=TINY, steps=1).run for name in ("moco", "simclr"))
    rows = vcl("compare", moco, simclr, "--no-recall", "--json").rows
    assert [(row["settings"]["sampler"], row["settings"]["encoder"]) for row in rows] == [
        ("anywhere", "momentum"),
        ("same", "end_to_end"),
    ]
    assert not {"queue", "momentum", "size"} & {*rows[0]["settings"], *rows[1]["settings"]}

    Path("idle.yaml").write_text(f"{vclcli.recipes('simclr')[0].text}\nmargin: 2\n")
    idle = vclcli.pretrain("idle.yaml", data, settings=TINY, steps=1).run
    twins = vcl("compare", simclr, idle, "--no-recall", "--json").rows
    assert [row["settings"] for row in twins] == [{}, {}]
    assert twins[0]["curves"] != rows[0]["curves"]

    probe = vclcli.finetune(data, moco, linear=True).run
    assert "equal terms" not in vcl("compare", moco, probe, "--no-recall").stderr


def test_other_samples_and_chunks_are_differences_and_inherited_weights_are_none(vcl, library, data, needs):
    halves = vclcli.prepare(library, "halves", segment=0.5).data
    plain = vclcli.pretrain("cvrl", data, settings=TINY, steps=1).run
    other = vclcli.pretrain("cvrl", halves, settings=TINY | {"chunk_clips": 4}, steps=1).run
    result = vcl("compare", plain, other, "--no-recall", "--json")
    assert "They differ in samples." in result.stderr
    assert [row["settings"] for row in result.rows] == [
        {"samples": 8, "chunk_clips": 0},
        {"samples": 16, "chunk_clips": 4},
    ]

    started = vclcli.pretrain("simclr", data, settings=TINY | needs("adapt"), steps=1).run
    probe = vclcli.finetune(data, started, linear=True).run
    assert "equal terms" not in vcl("compare", started, probe, "--no-recall").stderr


def test_training_videos_are_compared_by_content(vcl, library, data, run):
    def warnings_beside(source, out):
        other = vclcli.pretrain("quick", vclcli.prepare(source, out).data, settings=TINY, steps=20).run
        return vcl("compare", run, other, "--no-recall").stderr

    copy = shutil.copytree(library, "copy", copy_function=shutil.copyfile)
    assert "equal terms" not in warnings_beside(copy, "same")
    Path("copy/train/cat/cat0.mp4").unlink()
    assert "They differ in their training videos." in warnings_beside(copy, "fewer")


def test_a_name_stays_text_and_a_lone_checkpoint_will_do(vcl, tmp_path, run):
    name = r"[red]$\bad{$ _猫"
    (tmp_path / name).mkdir()
    shutil.copy(run / "checkpoint.pt", tmp_path / name)
    assert name in vcl("compare", name, "--no-recall", "--out", "curves.svg").stdout


def test_a_wrong_call_is_refused(vcl, run):
    vcl("compare").assert_fails(2, "no run here")
    vcl("compare", run, "nowhere").assert_fails(2, "nowhere")
    vcl("compare", run, "--out", "curves.txt").assert_fails(2, "curves.txt", ".png")


def test_the_default_set_is_that_of_the_first_run_that_records_one(run):
    exported = vclcli.export(run, "net.safetensors").safetensors
    of_export, of_run = vclcli.compare([exported, run], k=[1])
    assert of_run.recall is not None
    assert of_export.recall == of_run.recall


def test_seeds_share_a_row_with_the_mean_and_the_tables_hold_it(vcl, tints):
    settings = TINY | {"view": "rgb"}
    vclcli.experiment(["simclr", "moco"], tints, "all", seeds=[0, 1], settings=settings, steps=2)
    result = vcl("compare", "all", "--k", 1, "--histogram", "--table", "t.csv", "t.md", "t.tex", "--json")
    runs = [row for row in result.rows if row["recipe"] == "moco"]
    row = runs[0]["row"]
    assert (row["name"], row["seeds"], runs[1]["row"]) == ("moco", [0, 1], row)
    score = row["scores"]["R@1"]
    assert score["value"] == pytest.approx(np.mean([run["recall"]["1"] for run in runs]), abs=0.01)
    assert score["low"] < score["value"] <= score["high"]
    # The tints are easy for any network, and six videos are too few to tell any two rows apart.
    assert row["scores"]["linear"]["value"] > 80
    assert sorted([row["rank"], *row["ties"]]) == [1, 2, 3]

    table = pd.read_csv("t.csv", index_col="run")
    assert set(table.index) == {"moco", "simclr", runs[0]["baseline"]["name"]}
    assert table.loc["moco", ["R@1", "R@1 low", "R@1 high"]].tolist() == list(score.values())
    cell = f"{score['value']:.1f} ({score['low']:.0f}-{score['high']:.0f})"
    assert f"| moco | 2 | {cell} |" in Path("t.md").read_text()
    assert f"& moco & 2 & {cell} &" in Path("t.tex").read_text()


def test_the_raw_column_is_the_score_of_the_features_before_whitening(vcl, tints):
    run = vclcli.pretrain("cvrl", tints, settings=TINY | {"view": "rgb"}, steps=2).run
    (compared,) = vclcli.compare(run, k=[1], linear=False)
    scores = compared.row.scores
    alone = vcl("retrieve", "--data", tints, "--checkpoint", run, "--k", 1, "--json").json
    assert alone["interval"]["1"] == [scores["whitened R@1"].low, scores["whitened R@1"].high]

    model, rows = vclcli.load(run), read_manifest_rows(tints)
    model.encoder.standardise = torch.nn.Sequential()
    vectors = np.stack([model.embed(row["path"]) for row in rows])
    labels, is_test = (
        np.array([row["label"] for row in rows]),
        np.array([row["split"] == "test" for row in rows]),
    )
    nearest = (vectors[is_test] @ vectors[~is_test].T).argmax(axis=1)
    hits = labels[~is_test][nearest] == labels[is_test]
    assert scores["raw R@1"].value == pytest.approx(100 * hits.mean(), abs=0.01)


def test_a_name_stays_text_in_every_table(vcl, tmp_path, run):
    name = r"=1+a|b_{c}&\input *d*"
    shutil.copytree(run, tmp_path / name, ignore=shutil.ignore_patterns("indexes"))
    assert vcl("compare", name, "--no-linear", "--table", "t.csv", "t.md", "t.tex").exit_code == 0
    assert pd.read_csv("t.csv")["run"].tolist() == [f"'{name}"]
    assert r"| =1+a\|b\_{c}\&\\input \*d\* |" in Path("t.md").read_text()
    assert r"=1+a|b\_\{c\}\&\textbackslash input *d* &" in Path("t.tex").read_text()


@pytest.mark.parametrize("axis", ["steps", "minutes"])
def test_the_curves_are_drawn_against_steps_or_minutes(vcl, run, axis):
    assert vcl("compare", run, "--no-recall", "--against", axis, "--out", "curves.svg").exit_code == 0
    labels = set(re.findall(r"\b(step|minute)s?\b", Path("curves.svg").read_text().lower()))
    assert labels == {axis[:-1]}


def test_pieces_of_one_recording_count_as_one_group(run):
    for seed, name in enumerate(["train/a/x", "train/b/y", *(f"test/a/match_part{n}" for n in range(6))]):
        videos.write_video(Path(f"videos/{name}.mp4"), videos.make_blob_frames(100 + seed))
    (compared,) = vclcli.compare(run, vclcli.prepare("videos").data, k=[2], linear=False)
    score = compared.row.scores["R@2"]
    assert (score.value, score.low) == (100, 2.5)  # Six groups that are all right would give 54.
