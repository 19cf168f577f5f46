"""`adapt` and `distill` learn from a frozen model, and keep its search by words."""

import itertools
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

import vclcli
from tests.kit import hf_models
from tests.kit.commands import TINY
from tests.kit.trial import MethodHarness, build_tiny_recipe
from vclcli.methods.base import Run
from vclcli.methods.study import study_samples

PLAIN_COLOURS = {"jitter_chance": 0, "grey_chance": 0, "blur_chance": 0}


def test_an_adapted_model_gives_the_frozen_models_own_vectors_to_words(vcl, hf_folder, tints, library):
    folder = hf_folder("siglip")
    run = vclcli.pretrain("adapt", tints, weights=folder, steps=3, settings={"pairs": "moments"}).run
    adapted, frozen = vclcli.load(run), vclcli.load(weights=folder)
    video = next(library.rglob("*.mp4"))
    middle_frames = adapted.clips(video)[:, adapted.settings.frames // 2, None]
    expected = frozen.network(middle_frames).detach().numpy()
    assert adapted.embed(video, space="text") @ expected > 0.999
    assert np.array_equal(adapted.embed_text("a red dog"), frozen.embed_text("a red dog"))

    # The run is found without being named, and its export can do the same.
    hits = vcl("retrieve", "--data", tints, "--text", "red", "--json").rows
    vclcli.export(run, "model.safetensors")
    exported = vcl(
        "retrieve", "--data", tints, "--text", "red", "--checkpoint", "model.safetensors", "--json"
    )
    assert exported.rows == hits != []
    assert vcl("predict", video, "--classes", "red", "green", "--json").json["label"] in ("red", "green")


def test_words_are_refused_if_the_text_encoder_has_gone_or_changed(vcl, tmp_path, hf_folder, data):
    folder = shutil.copytree(hf_folder("siglip"), tmp_path / "model")
    run = vclcli.pretrain("distill", data, weights="model", steps=1, settings=TINY).run
    search = ("retrieve", "--data", data, "--checkpoint", run, "--text", "red")
    hf_models.save("siglip", folder, intermediate_size=32)
    vcl(*search).assert_fails(1, folder, "no longer those")
    shutil.rmtree(folder)
    vcl(*search).assert_fails(1, folder, "Put it back")
    assert vclcli.retrieve(data, run).queries == 4


def test_a_stored_model_downloads_no_text_encoder(vcl, hf_folder, data):
    vclcli.export(vclcli.pretrain("distill", data, weights=hf_folder("siglip"), steps=1).run, "m.safetensors")
    stored = Path("m.json")
    stored.write_text(stored.read_text().replace(str(hf_folder("siglip")), "hf:nobody/nothing"))
    vcl("retrieve", "--data", data, "--checkpoint", "m.json", "--text", "red").assert_fails(
        1, "hf download nobody/nothing"
    )


def test_a_student_gives_its_teachers_vectors_for_videos_that_it_never_saw(hf_folder, tints):
    folder = hf_folder("siglip")
    run = vclcli.pretrain("distill", tints, weights=folder, steps=60, settings=TINY | PLAIN_COLOURS).run
    student, teacher = vclcli.embed(tints, run), vclcli.embed(tints, weights=folder)
    is_test = np.array(["/test/" in str(path) for path in student.paths])
    error = np.square(student.vectors - teacher.vectors)[is_test].sum()
    error_of_the_mean = np.square(teacher.vectors[~is_test].mean(axis=0) - teacher.vectors[is_test]).sum()
    assert error < 0.7 * error_of_the_mean
    assert "text" in vclcli.load(run).abilities


def test_distill_needs_a_teacher_and_one_without_words_gives_none(vcl, hf_folder, data):
    vcl("pretrain", "distill", "--data", data).assert_fails(2, "learns from a teacher")
    run = vclcli.pretrain("distill", data, weights=hf_folder("dinov2"), steps=1, settings=TINY).run
    assert vclcli.load(run).abilities == {"video"}


def test_in_long_recordings_the_head_learns_what_happens_and_not_which_recording_it_is(twenty):
    recipe = build_tiny_recipe("adapt", pairs="moments", studied_clips=2, neighbour_share=0.4, batch_size=20)
    trial = MethodHarness(recipe, twenty)
    method, generator = trial.method, torch.Generator().manual_seed(0)
    width = method.appearances.shape[1]
    scenes, actions = (
        torch.randn(20, 1, width, generator=generator),
        torch.randn(2, width, generator=generator),
    )
    frames = 1.5 * scenes + actions

    def measure_action_over_scene():
        with torch.no_grad():
            vectors = normalize(method.encoder.backbone.both.head.eval()(frames), dim=2)
        method.train()
        return (vectors[:-1] * vectors[1:]).sum(dim=2).mean() - (vectors[:, 0] * vectors[:, 1]).sum(
            dim=1
        ).mean()

    method.on_train_start(lambda _, numbers, per_clip: frames[numbers])
    assert measure_action_over_scene() < -0.3
    trial.optimizer = torch.optim.Adam(method.parameters(), 0.01)
    for _ in range(40):
        trial.step()
    assert measure_action_over_scene() > 0.3


@pytest.mark.parametrize(("minutes", "count"), [(None, 1000), (60, 1000), (10, 300), (0.1, 64)])
def test_a_slow_model_embeds_only_what_fits_into_half_of_the_run(monkeypatch, minutes, count):
    seconds = itertools.count(step=8)  # Eight samples are timed, so each takes a second.
    monkeypatch.setattr(time, "monotonic", lambda: next(seconds))
    run = Run(samples=2000, batch_size=2, frames=1, size=16, build_encoder=None, minutes=minutes)
    studied = study_samples(torch.from_numpy, 1000, run)
    assert len(studied) == count
    assert studied.diff().min() >= 2000 // count
