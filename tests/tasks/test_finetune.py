import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from matplotlib import colormaps
from PIL import Image
from scipy import ndimage

import vclcli
from tests.kit import videos
from tests.kit.commands import COLOUR_SETTINGS, TINY, TINY_FLAGS
from tests.kit.steps import ctrl_c_in_step
from tests.kit.stored import copy_with_edited_manifest, load_run_weights
from vclcli.data.store.prepared import PreparedData
from vclcli.methods import METHODS
from vclcli.tasks.finetune.labels import build_labelled_set
from vclcli.training.recipes.files import find_recipe

STEM = "encoder.backbone.both.motion.stem.0.weight"


def shades_in(confusion):
    """The per cent that each of 3x3 cells shows, read off the picture's largest figure."""
    pixels = np.asarray(Image.open(confusion).convert("RGB")).astype(int)
    figures, _ = ndimage.label((pixels < 255).any(axis=2))
    matrix = pixels[ndimage.find_objects(figures)[np.bincount(figures[figures > 0]).argmax() - 1]]
    rows, columns = (((np.arange(3) + 0.25) * side / 3).astype(int) for side in matrix.shape[:2])
    scale = 255 * colormaps["Blues"](np.linspace(0, 1, 101))[:, :3]
    return np.abs(matrix[rows][:, columns, None] - scale).sum(axis=3).argmin(axis=2)


def test_few_uneven_classes_are_learned_and_scored(classifier):
    assert classifier.classes == ["blue", "green", "red"]
    assert (classifier.tested, classifier.top1, classifier.top5, classifier.majority) == (6, 100, 100, 50)
    assert classifier.per_class == {"blue": 100, "green": 100, "red": 100}
    assert json.loads((classifier.run / "scores.json").read_text())["top1"] == 100
    assert shades_in(classifier.confusion) == pytest.approx(100 * np.eye(3), abs=1)


def test_each_score_stands_under_its_own_heading_and_is_explained(vcl, monkeypatch, classifier):
    scores = {"top1": 61, "top5": 92, "mean_class": 53, "majority": 24, "classes": list("abcdef")}
    result = replace(classifier, **scores, ablation={"source-only": 35, "whole": 61})
    monkeypatch.setattr(vclcli, "finetune", lambda *_, **__: result)
    lines = [" ".join(line.split()) for line in vcl("finetune").stdout.splitlines()]
    assert lines[lines.index("Top-1 Top-5 Mean class Majority baseline") + 1] == "trained 61.0 92.0 53.0 24.0"
    explained = {line.partition(":")[0] for line in lines if ":" in line}
    assert {"Top-1", "Top-5", "Mean class", "Majority baseline"} <= explained
    assert {"source-only 35.0 nothing: this is the baseline", "whole 61.0 all three parts"} <= set(lines)


def test_the_linear_probe_changes_no_weight_and_no_statistic_of_the_encoder(vcl, tints):
    start = vclcli.pretrain("quick", tints, settings=TINY | {"view": "rgb"}, steps=20).run
    result = vcl("finetune", "--data", tints, "--linear", "--out", "probe", "--json").json
    assert result["top1"] == 100
    after = load_run_weights(start.parents[2] / "probe")
    before = {key: value for key, value in load_run_weights(start).items() if key.startswith("encoder.")}
    torch.testing.assert_close({key: after[key] for key in before}, before, atol=0, rtol=0)


def test_the_papers_linear_probe_is_trained_by_sgd_and_each_result_names_its_kind(vcl, tints):
    run = vclcli.pretrain("quick", tints, settings=TINY | {"view": "rgb"}, steps=20).run
    words = ("finetune", "--data", tints, "--checkpoint", run, "--linear", "--json")
    fitted = vcl(*words).json
    trained = vcl(*words, "--paper", "--steps", 30, "--set=batch_size=12", "--set=learning_rate=0.1").json
    assert (fitted["probe"], trained["probe"], trained["steps"]) == ("logistic", "sgd", 30)
    assert trained["top1"] > 80
    before, after = load_run_weights(run), load_run_weights(run.parent / trained["run"])
    frozen = [key for key in before if key.startswith("encoder.") and "num_batches_tracked" not in key]
    assert all(torch.equal(after[key], before[key]) for key in frozen)


def test_fine_tuning_starts_from_the_run_and_scratch_only_borrows_its_shape(data, run):
    def stem(**options):
        return load_run_weights(vclcli.finetune(data, run, steps=2, **options).run)[STEM]

    still = {"settings": {"learning_rate": 0}}
    assert torch.equal(stem(**still), load_run_weights(run)[STEM])
    assert 0 < (stem() - load_run_weights(run)[STEM]).abs().max() < 0.01
    assert not torch.equal(stem(from_scratch=True, **still), load_run_weights(run)[STEM])
    assert vclcli.info("vcl-work/runs/finetune-3").settings["size"] == TINY["size"]


def test_test_labels_change_the_score_and_no_weight(vcl, tmp_path, tints, classifier):
    def relabel(row):
        return {"label": "$\\mauve$" if row["split"] == "test" and row["label"] == "red" else row["label"]}

    other = copy_with_edited_manifest(tints, tmp_path / "other", relabel)
    outcome = vcl(
        "finetune", classifier.run / "recipe.yaml", "--data", other, "--from-scratch", "--out", "run"
    )
    assert "1 test class has no training video" in outcome.stderr
    assert "trained   50.0" in outcome.stdout
    assert "got 3 of 6 right" in outcome.stdout
    assert "between 12 and 88.\nIt is no better than the majority-class baseline." in outcome.stdout
    torch.testing.assert_close(
        load_run_weights(tmp_path / "run"), load_run_weights(classifier.run), atol=0, rtol=0
    )


def test_a_draw_of_labels_is_seeded_nested_and_from_the_training_split(tints):
    data = PreparedData.open(tints)

    def drawn(count, seed):
        labelled = build_labelled_set(data, count, seed)
        for sample, label in zip(labelled.samples, labelled.labels, strict=True):
            assert (data.labels[sample.video_index], data.splits[sample.video_index]) == (
                labelled.classes[label],
                "train",
            )
        return {sample.video_index for sample in labelled.samples}

    assert [len(drawn(count, 0)) for count in (1, 3, None)] == [3, 8, 12]
    assert drawn(1, 0) == drawn(1, 0) < drawn(3, 0) != drawn(3, 1)


def test_several_splits_give_their_mean(vcl, tmp_path, tints, classifier):
    wrong = copy_with_edited_manifest(
        tints, tmp_path / "wrong", lambda row: {"label": "red"} if row["split"] == "test" else {}
    )
    command = (
        "finetune",
        "--data",
        tints,
        wrong,
        "--checkpoint",
        classifier.run,
        "--linear",
        "--out",
        "runs",
    )
    result = vcl(*command, "--json").json
    assert ([each["top1"] for each in result["splits"]], result["top1"]) == ([100, 50], 75)
    twice = vclcli.finetune([tints, tints], classifier.run, linear=True)
    assert twice.interval == twice.splits[0].interval
    all_called_red = np.array([[0, 0, 0], [0, 0, 0], [1, 2, 3]]) / 6
    assert shades_in("runs/split-2/confusion.png") == pytest.approx(100 * all_called_red, abs=1.5)


def test_left_is_told_from_right(tmp_path):
    for seed, side in enumerate(["train"] * 8 + ["test"] * 4):
        frames = list(videos.make_drifting_frames(seed))
        videos.write_video(tmp_path / f"videos/{side}/right/{seed}.mp4", frames)
        videos.write_video(tmp_path / f"videos/{side}/left/{seed}.mp4", [frame[:, ::-1] for frame in frames])
    data, settings = vclcli.prepare("videos").data, TINY | {"batch_size": 16}
    assert vclcli.finetune(data, from_scratch=True, settings=settings, steps=100).top1 == 100

    (tmp_path / "mine.yaml").write_text("method: classify\nsteps: 1")
    own = vclcli.finetune(data, recipe="mine.yaml", from_scratch=True, settings=settings)
    assert vclcli.info(own.run).settings["flip_chance"] == 0


@pytest.mark.parametrize("adapting", [False, True])
def test_it_resumes_to_the_same_weights(data, twenty, run, adapting):
    def train(out):
        target = twenty if adapting else None
        return vclcli.finetune(data, run, out, target=target, steps=9, resume=True)

    unbroken = train("unbroken")
    with ctrl_c_in_step(5):
        train("broken")
    assert vclcli.info("broken").steps == 5
    torch.testing.assert_close(
        load_run_weights(train("broken").run), load_run_weights(unbroken.run), atol=0, rtol=0
    )
    with pytest.raises(vclcli.UsageError, match="it began from"):
        vclcli.finetune(
            data, run, "broken", target=twenty if adapting else None, from_scratch=True, resume=True
        )


def test_unlabelled_data_is_passed_over(vcl, library, run):
    labelled = vclcli.prepare(library).data
    vclcli.prepare(library / "test/cat")
    assert f"Data: {labelled}" in vcl("finetune", "--checkpoint", run, "--steps", 1).stderr


def test_each_verb_takes_the_newest_run_that_suits_it(vcl, data, library):
    first = vclcli.pretrain("quick", data, settings=TINY, steps=1).run
    vcl("predict", library).assert_fails(2, "no run here suits this. Run `vcl finetune`")
    second = vclcli.finetune(data, steps=1).run
    assert vclcli.retrieve(data).checkpoint.parent == first
    vclcli.pretrain("quick", data, "vcl-work/later", settings=TINY, steps=1)
    assert f"Run: {second}" in vcl("predict", library / "test").stderr


def test_wrong_calls_are_explained(vcl, data, twenty, run):
    start = ("finetune", "--checkpoint", run, "--steps", 1, "--data")
    vcl(*start, twenty).assert_fails(2, twenty, "0 classes", "label")
    vcl(*start, data, "--set", "backbone=mc3_18").assert_fails(2, "do not fit another backbone")
    vcl(*start, data, "--out", run, "--overwrite").assert_fails(2, "is an input")
    vcl(*start, data, "--target", data).assert_fails(2, "the source too")
    vcl(*start, data, "--labels-per-class", 0).assert_fails(2, "labels_per_class")
    vcl("finetune", "mm-sada", *start[1:], data).assert_fails(2, "--target")
    vcl("finetune", "moco", *start[1:], data).assert_fails(2, "`vcl pretrain`")
    vcl("finetune", "--data", data).assert_fails(2, "--from-scratch")
    vcl("pretrain", "finetune", "--data", data, *TINY_FLAGS).assert_fails(2, "`vcl finetune`")


def test_a_method_for_finetune_must_be_a_classifier(vcl, monkeypatch, data):
    monkeypatch.setattr(METHODS[find_recipe("moco").values()["method"]], "cli_verb", "finetune")
    vcl("finetune", "moco", "--data", data, "--from-scratch").assert_fails(2, "moco", "not a classifier")


def test_a_rare_class_weighs_more(tints):
    """From a head of zeros, one plain step moves each bias by its class's share of the loss, less a third."""
    plain = {"optimizer": "sgd", "learning_rate": 1, "warmup": 0, "schedule": "constant", "precision": "fp32"}
    settings = TINY | COLOUR_SETTINGS | plain | {"balance": 0.75, "label_smoothing": 0}
    run = vclcli.finetune(tints, from_scratch=True, settings=settings, steps=1).run
    pulls = torch.tensor([2, 4, 6]) ** 0.25
    torch.testing.assert_close(load_run_weights(run)["head.linear.bias"], pulls / pulls.sum() - 1 / 3)
