"""The tiny SigLIP here knows the names of three colours. The tiny CLAP is random, so it must be taught."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn.functional import normalize

import vclcli
from tests.kit import hf_models, videos
from tests.kit.clips import play
from tests.kit.sounds import PITCHES, tone, write_wav
from tests.kit.stored import load_run_weights
from tests.kit.turns import red_beside_blue, write_turns
from vclcli.core.backbones.clap import ClapEncoder
from vclcli.tasks.plots import heatmap_overlay
from vclcli.training.pretrained.clap_folder import ClapFolder


@pytest.fixture(scope="module")
@torch.no_grad()
def siglip(tmp_path_factory):
    """Its last layer of text is fitted so that a colour's name means that colour, and other words none."""
    folder = hf_models.save("siglip", tmp_path_factory.mktemp("siglip"))
    model, processor = hf_models.build("siglip")
    scenes = [*(videos.make_tinted_frames(tint, 99) for tint in PITCHES), red_beside_blue(150)]
    pixels = [processor(images=list(scene)[::5], return_tensors="pt") for scene in scenes]
    seen = torch.stack([model.get_image_features(**each).pooler_output.mean(dim=0) for each in pixels])
    # A row says how well a colour's name fits each scene. The last vector is at right angles to all scenes.
    fits = torch.tensor([[1.0, -1, -1, 0], [-1, 1, -1, -1], [-1, -1, 1, 0]])
    colours, nothing = (
        dict(zip(PITCHES, fits @ seen.pinverse().T, strict=True)),
        seen.svd(some=False).V[:, -1],
    )
    meanings = {form.format(tint): colours[tint] for tint in colours for form in ("{}", "a photo of a {}.")}
    for name in ("dog", "x", "x x", "x x x", "x x x x", "x a x", "x x a x"):
        meanings[f"a photo of a {name}."] = nothing
    tokens = hf_models.build_tokenizer()(list(meanings), padding="max_length", max_length=12)["input_ids"]
    states = model.text_model(torch.tensor(tokens)).last_hidden_state[:, -1]
    model.text_model.head.weight.copy_((states.pinverse() @ torch.stack(list(meanings.values()))).T)
    model.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def settings(siglip, hf_folder, tmp_path_factory):
    sources = tmp_path_factory.mktemp("sources") / "sources.yaml"
    sources.write_text("".join(f"{tint}: [{tint}]\n" for tint in PITCHES))
    return {
        "weights": str(siglip),
        "region_weights": str(hf_folder("dinov2")),
        "sound_weights": str(hf_folder("clap")),
        "sound_sources": str(sources),
        "sound_seconds": 0.5,
        "prior_strength": 0,
        "learning_rate": 0.05,
        "device": "cpu",
    }


@pytest.fixture(scope="module")
def ground(voices, settings, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VCL_HOME", str(tmp_path_factory.mktemp("home")))
        out = tmp_path_factory.mktemp("run")
        return vclcli.pretrain("ground", voices, out, settings=settings, steps=40).run


@pytest.fixture(scope="module")
def turns(tmp_path_factory):
    return write_turns(tmp_path_factory.mktemp("turns") / "turns.mp4")


@pytest.fixture
def picture():
    Image.fromarray(next(red_beside_blue(1))).save("a.png")
    return "a.png"


def test_the_peak_follows_the_sound(vcl, ground, turns):
    rows = vcl("localize", turns, "--checkpoint", ground, "--rate", 1, "--json").rows
    assert rows[1]["x"] < 0.5 < rows[5]["x"]
    assert rows[3]["box"] is None

    Path("boxes.json").write_text(json.dumps([{"file": "turns", "bbox": [[0.5, 0, 1, 1]]}]))
    score = vcl("localize", turns, "--checkpoint", ground, "--truth", "boxes.json", "--json").json
    assert (score["ciou"], score["centre_prior"]["ciou"]) == (100, 0)


def test_a_sound_from_off_screen_gets_no_box_unless_one_is_asked_for(vcl, ground, picture, tmp_path):
    green = write_wav(tmp_path / "green.wav", tone(PITCHES["green"], 0.5))
    command = ("localize", picture, "--audio", green, "--checkpoint", ground, "--json")
    assert vcl(*command).json["box"] is None
    forced = vcl(*command, "--min-score", -1).json
    assert forced["box"]
    assert forced["score"] < 0.5


def test_words_give_rows_and_an_overlay_even_in_silence(vcl, ground, turns, monkeypatch):
    monkeypatch.setattr(heatmap_overlay, "SHORT_SIDE", 48)
    command = ("localize", turns, "--checkpoint", ground, "--at", "2.5-3.5", "--json", "--text")
    assert [row["box"] for row in vcl(*command, "green").rows] == [None, None]
    assert [row["x"] > 0.5 for row in vcl(*command, "blue", "--out", ".").rows] == [True, True]
    drawn = np.array(play("turns-localized.mp4").pictures[0], float)
    assert drawn.shape[:2] == (48, 128)
    left, right = np.hsplit(np.abs(drawn - list(red_beside_blue(64))[-1]), 2)
    assert right.mean() > left.mean()


def test_words_need_neither_training_nor_audio(vcl, siglip, picture):
    command = ("localize", picture, "--weights", siglip, "--json", "--text")
    assert vcl(*command, "Red").json["x"] < 0.5
    (names,) = Path("vcl-work/names").iterdir()
    names.write_bytes(b"cut off")
    assert vcl(*command, "blue").json["x"] > 0.5
    assert vcl(*command, "[/bold] =1 \udcff").exit_code == 0


def test_wrong_calls_with_words(vcl, run, hf_folder, picture):
    vcl("localize", picture, "--text", " ").assert_fails(2, "--text is empty")
    vcl("localize", picture, "--text", "red", "--audio", picture).assert_fails(2, "Give only one")
    vcl("localize", picture, "--text", "red", "--truth", "a.json").assert_fails(2, "Leave out --text")
    vcl("localize", picture, "--weights", hf_folder("siglip")).assert_fails(2, "Add --text")
    vcl("localize", picture, "--text", "red").assert_fails(2, "--weights hf:google/siglip2")
    for model in (("--checkpoint", run), ("--weights", hf_folder("dinov2"))):
        vcl("localize", picture, "--text", "red", *model).assert_fails(2, "cannot find what words name")


def test_a_resumed_run_changes_no_pretrained_weight(ground, settings):
    shutil.copytree(ground, "run")
    vclcli.pretrain("ground", out="run", resume=True, steps=45)
    before, after = load_run_weights(ground), load_run_weights(Path("run"))
    assert [key for key in before if not torch.equal(before[key], after[key])] == ["namer.corrections"]
    for key, tensor in ClapFolder(settings["sound_weights"]).load_encoder_weights().items():
        assert torch.equal(after[f"sound.{key}"], tensor)


def test_wrong_starts(vcl, voices, data, settings, hf_folder):
    def start(data=voices, **changes):
        flags = [f"--set={key}={value}" for key, value in (settings | changes).items()]
        return vcl("pretrain", "ground", "--data", data, *flags)

    start(data).assert_fails(2, "at least 2 samples with audio")
    start(weights=hf_folder("dinov2")).assert_fails(2, "needs a SigLIP")
    start(sound_weights=hf_folder("dinov2")).assert_fails(2, "name a CLAP")
    start(region_weights=hf_folder("siglip")).assert_fails(2, "it is no DINOv2")
    Path("mine.yaml").write_text("- dog")
    start(sound_sources="mine.yaml").assert_fails(2, "mine.yaml", "dog: [a dog barking")


@pytest.mark.parametrize("family", ["clap", "clap_unfused"])
@torch.no_grad()
def test_the_sound_model_gives_the_vectors_of_its_library(hf_folder, family, monkeypatch):
    monkeypatch.setattr("vclcli.core.backbones.clap._NOISE_FLOOR", 1e-10)
    folder = ClapFolder(str(hf_folder(family)))
    encoder = ClapEncoder(folder.describe_encoder(), 48_000).eval()
    encoder.load_state_dict(folder.load_encoder_weights())
    wave = np.random.default_rng(0).normal(0, 0.1, 24_000).astype(np.float32)
    model, extractor = hf_models.build(family)
    features = extractor(wave, sampling_rate=48_000, return_tensors="pt")["input_features"].float()
    expected = model.get_audio_features(features, torch.tensor([[False]])).pooler_output
    assert torch.allclose(encoder(torch.from_numpy(wave)[None] / 7), normalize(expected), atol=2e-3)
