"""Checks that every pretraining recipe learns, against the same run with a learning rate of zero."""

import itertools
from typing import NamedTuple

import av
import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

import vclcli
from tests.kit import videos
from tests.kit.commands import PRETRAIN_RECIPES
from tests.kit.sounds import AudioStream, tone
from tests.kit.trial import CPU, build_tiny_recipe
from vclcli.data.store.prepared import PreparedData
from vclcli.training.batches import build_train_loader
from vclcli.training.metrics import read_metrics
from vclcli.training.networks import build_method

NUM_VIDEOS = 8
TRAINING_STEPS = 24
LONGER_TRAINING = {"tcn": 72}  # In fewer steps, whether its loss falls depends on the seed.
# Weights that never change need only enough steps to fill the queues and memory banks.
CONTROL_STEPS = 4
HELD_BACK_BATCHES = 4

# A batch holds every video, and the augmentation leaves the tint and the direction of motion alone.
EASY = {
    "batch_size": NUM_VIDEOS,
    "size": 16,
    "read_size": 20,
    "view": "rgb",
    "crop_area": 0.7,
    "flip_chance": 0,
    "jitter_chance": 0,
    "grey_chance": 0,
    "blur_chance": 0,
}
SHORT_AUDIO = {"sound_seconds": 0.25, "sound_mask": 0}
# This backbone's last feature map has one cell, so dense prediction cannot be solved from position alone.
ONE_CELL = {"backbone": "late_fusion", "image_model": "test_resnet"}
SETTINGS = {
    "dpc": ONE_CELL,
    "memdpc": ONE_CELL | {"memory_slots": 16},
    "swav": {"queue": 0},
    "vicc": {"queue": 0, "cross_after": 0.995},  # Two streams take far longer to agree with each other.
    "vicreg": {"projection_size": 8},
    "slic": {"cluster_after": 1},  # Two runs would find different clusters, and so have different losses.
    "avc": SHORT_AUDIO,
    "mmv": SHORT_AUDIO,
    "lvs": SHORT_AUDIO | {"dropout": 0},
    "ez-vsl": SHORT_AUDIO | {"dropout": 0},
    "speednet": {"view": "difference", "seed": 1},
    "tcn": {"moments": 2, "negative_seconds": 1},
    **{name: {"momentum": 0.8} for name in ("moco", "pcl", "seco", "coclr", "byol")},
}
# The learner's loss must fall below this fraction of the control's.
MAX_LOSS_RATIO = 0.75
MAX_LOSS_RATIOS = {
    # These losses fall slowly or unevenly.
    **dict.fromkeys(["instdisc", "multitask", "pirl", "seco"], 0.9),
    # The heads alone can halve these losses, even while the backbone gets worse.
    **dict.fromkeys(["byol", "dpc", "simsiam", "speednet"], 0.4),
}
# A method makes one prototype for every four samples, and two prototypes are too few to learn from.
DECLARED_SAMPLES = {"swav": 4 * NUM_VIDEOS, "vicc": 4 * NUM_VIDEOS}


def make_striped_frames(number):
    """Strong grey stripes drift over a faint tint. The tint names the video, and it deepens with time."""
    angle = 2 * np.pi * number / NUM_VIDEOS
    y, x = np.mgrid[:48, :48] / 48
    tint = np.cos(angle + 2 * np.pi * np.arange(3) / 3)
    for frame in range(24):
        stripes = np.sin(2 * np.pi * (2 * (x * np.cos(angle) + y * np.sin(angle)) - 0.1 * frame))
        pixels = 0.5 + 0.3 * stripes[..., None] + (0.04 + 0.005 * frame) * tint
        yield (255 * pixels).astype(np.uint8)


@pytest.fixture(scope="module")
def stripes(tmp_path_factory):
    """Each video has a tint, a direction of motion, a pitch and a word of its own."""
    root, rows = tmp_path_factory.mktemp("stripes"), ["path,caption"]
    for number, word in enumerate(["ant", "bee", "cat", "dog", "eel", "fox", "gnu", "hen"]):
        audio = AudioStream(tone(200 * 1.5**number, 3))
        videos.write_video(root / f"{number}.mp4", make_striped_frames(number), rate=8, sound=audio)
        rows.append(f"{number}.mp4,{word}")
    (root / "list.csv").write_text("\n".join(rows))
    return vclcli.prepare(root / "list.csv", tmp_path_factory.mktemp("striped")).data


class Scores(NamedTuple):
    loss: float
    spread: float  # This is the mean distance of the unit features from their centre, and 0 in a collapse.
    first_layer: torch.Tensor


def take_step(method, batch, step, num_steps):
    method.run.step, method.run.progress = step, min(step / num_steps, 0.99)
    torch.manual_seed(step)
    return method(batch)


def train_and_score(method, batches, held_back, learning_rate):
    optimizer = torch.optim.AdamW(method.parameters(), learning_rate, weight_decay=0, fused=True)
    for step, batch in enumerate(batches):
        loss = take_step(method, batch, step, len(batches)).loss
        if learning_rate > 0:
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    steps = enumerate(held_back, start=len(batches))
    losses = [take_step(method, batch, step, len(batches)).loss.item() for step, batch in steps]
    encoder = method.monitored_encoder()
    with torch.no_grad():
        directions = normalize(encoder.encode(torch.cat([batch.clips[:, 0] for batch in held_back])).pooled)
    spread = (directions - directions.mean(dim=0)).norm(dim=1).mean().item()
    return Scores(np.mean(losses), spread, next(encoder.parameters()))


@torch.no_grad()
def cache_random_features(method):
    """Stands in for the frozen model, with a vector of its own for each video."""
    width = method.encoder.width if method.learns_from_teacher else method.appearances.shape[1]
    vectors = torch.randn(NUM_VIDEOS, width, generator=torch.Generator().manual_seed(0))
    frames = vectors[:, None].repeat(1, method.num_extraction_clips, 1)
    method.on_train_start(lambda _, rows, per_clip=False: (frames if per_clip else vectors)[rows])


def compare_with_control(name, data, **settings):
    recipe = build_tiny_recipe(name, **EASY | SETTINGS.get(name, {}) | settings)
    samples = PreparedData.open(data).samples("train")
    num_samples = DECLARED_SAMPLES.get(name, NUM_VIDEOS)
    learner, control = (build_method(recipe, num_samples, CPU).train() for _ in range(2))
    for method in (learner, control) if name in ("adapt", "distill") else ():
        cache_random_features(method)
    loader = build_train_loader(recipe, samples, learner.sampler, learner.views())
    stream = loader.iter_from(0, CPU, torch.float32)
    batches = list(itertools.islice(stream, LONGER_TRAINING.get(name, TRAINING_STEPS)))
    held_back = list(itertools.islice(stream, HELD_BACK_BATCHES))
    return (
        train_and_score(learner, batches, held_back, recipe.run.learning_rate),
        train_and_score(control, batches[:CONTROL_STEPS], held_back, 0),
    )


def assert_it_learned(name, learner, control):
    offset = 1 if name == "simsiam" else 0  # Its loss is minus a cosine, and so reaches -1 at best.
    assert (learner.loss + offset) / (control.loss + offset) < MAX_LOSS_RATIOS.get(name, MAX_LOSS_RATIO)
    assert learner.spread > control.spread / 4
    # The heads alone could lower the loss. Without weight decay, only a gradient moves the backbone.
    assert not torch.equal(learner.first_layer, control.first_layer)


@pytest.mark.parametrize("name", PRETRAIN_RECIPES)
def test_a_recipe_lowers_its_loss_on_held_back_batches_without_collapse(stripes, name):
    assert_it_learned(name, *compare_with_control(name, stripes))


def test_speednet_cannot_read_the_speed_of_a_still_scene_from_the_stores_keyframes(tmp_path):
    """The sources are lossless and their noise is new in each frame, so only the store can give a beat."""
    rng = np.random.default_rng(0)
    for number in range(8):
        scene = next(iter(videos.make_blob_frames(number)))
        noisy = ((scene + rng.normal(0, 3, (48, 64, 1))).clip(0, 255).astype(np.uint8) for _ in range(75))
        frames = [av.VideoFrame.from_ndarray(each, format="rgb24") for each in noisy]
        videos.write_frames(tmp_path / f"{number}.mkv", [each.reformat(format="yuv420p") for each in frames])
    data = vclcli.prepare(tmp_path, tmp_path / "data").data

    def train(**settings):
        settings = EASY | {"view": "difference", "crop_area": 1, "frames": 8} | settings
        run = vclcli.pretrain("speednet", data, settings=settings, steps=100).run
        return np.mean([row["loss"] for row in read_metrics(run) if row["step"] > 70])

    assert train(frame_noise=0) < 0.4
    assert train() > 0.6  # Guessing costs 0.69.
