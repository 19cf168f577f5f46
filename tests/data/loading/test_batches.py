from contextlib import closing
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch

import vclcli
from tests.kit import videos
from tests.kit.trial import CPU, build_tiny_recipe
from vclcli.core.sharding import BatchShard
from vclcli.core.views import VIEWS
from vclcli.data.loading.resident import ResidentFrames
from vclcli.data.loading.samplers import SAMPLERS, RandomClipSampler
from vclcli.data.store.prepared import PreparedData
from vclcli.training.batches import build_train_loader


@pytest.mark.parametrize("sampler", ["anywhere", "speed"])
def test_a_batch_is_the_same_from_memory_from_disk_and_from_workers(twenty, sampler):
    def ninth_batch(first, **machine):
        samples, views = PreparedData.open(twenty).samples("train"), [VIEWS["difference"](), VIEWS["flow"]()]
        batches = build_train_loader(
            build_tiny_recipe("quick", **machine), samples, SAMPLERS[sampler](2), views
        )
        stream = batches.iter_from(first, CPU, torch.float32)
        batch = [next(stream) for _ in range(first, 9)][-1]
        stream.close()
        return {key: each for key, each in vars(batch).items() if key != "shard"}

    expected = ninth_batch(0)
    assert expected["clips"].shape == (4, 2, 3, 5, 24, 24)
    assert expected["second_view_clips"].shape == (4, 2, 3, 4, 24, 24)
    torch.testing.assert_close(ninth_batch(2, memory_gb=0, workers=0), expected, atol=0, rtol=0)
    torch.testing.assert_close(ninth_batch(1, memory_gb=0, workers=2), expected, atol=0, rtol=0)


@pytest.mark.parametrize("sampler", ["anywhere", "speed"])
def test_frames_kept_in_one_tensor_give_the_same_batches(tmp_path, sampler):
    for seed, (length, height, width) in enumerate([(70, 32, 48), (60, 48, 32), (90, 16, 16), (3, 32, 40)]):
        frames = np.random.default_rng(seed).integers(256, size=(length, height, width, 3), dtype=np.uint8)
        videos.write_video(tmp_path / "videos" / f"{seed}.mp4", frames)
    samples = PreparedData.open(vclcli.prepare("videos", "data").data).samples()
    recipe = build_tiny_recipe("quick", batch_size=2)
    loader = build_train_loader(recipe, samples, SAMPLERS[sampler](2), [VIEWS["rgb"]()])
    resident = replace(loader, resident={"rgb": ResidentFrames(loader.readers["rgb"], CPU)})
    ours, expected = (
        [b.clips for b in islice(x.iter_from(0, CPU, torch.float32), 6)] for x in (resident, loader)
    )
    torch.testing.assert_close(ours, expected, atol=0, rtol=0)


@pytest.mark.parametrize(
    ("free_share", "step_share", "memory_gb", "expected"),
    [
        (2.1, 0, None, True),
        (1.9, 0, None, False),
        (2.1, 0.1, None, False),
        (0.1, 0, 1, True),
        (9, 0, 0, False),
    ],
)
def test_frames_may_take_half_of_the_free_memory(
    monkeypatch, twenty, free_share, step_share, memory_gb, expected
):
    samples, recipe = (
        PreparedData.open(twenty).samples("train"),
        build_tiny_recipe("quick", memory_gb=memory_gb),
    )
    given = (recipe, samples, SAMPLERS["anywhere"](2), [VIEWS["rgb"]()], CPU)
    needed = build_train_loader(*given).readers["rgb"].estimate_decoded_bytes()
    monkeypatch.setattr("vclcli.training.memory.free_memory_bytes", lambda: free_share * needed)
    assert build_train_loader(*given, step_share * needed).in_memory == expected


class MaskingSampler(RandomClipSampler):
    def sample_masks(self, indices, rng):
        return {"keep": rng.integers(1000, size=(*indices.starts.shape, 6), dtype=np.int32)}


def test_masks_depend_on_the_seed_and_the_step_and_are_sharded_like_the_clips(twenty):
    samples, recipe = PreparedData.open(twenty).samples("train"), build_tiny_recipe("quick")

    def read_batch(sampler, step, first=0, **changes):
        loader = replace(build_train_loader(recipe, samples, sampler(2), [VIEWS["rgb"]()]), **changes)
        with closing(loader.iter_from(first, CPU, torch.float32)) as batches:
            return next(islice(batches, step - first, None))

    whole = read_batch(MaskingSampler, 3)
    keep = whole.masks["keep"]
    assert (keep.shape, keep.dtype) == ((4, 2, 6), torch.int64)
    assert torch.equal(read_batch(MaskingSampler, 3, first=3).masks["keep"], keep)
    assert not torch.equal(read_batch(MaskingSampler, 2).masks["keep"], keep)
    assert not torch.equal(read_batch(MaskingSampler, 3, seed=1).masks["keep"], keep)

    last_of_three = read_batch(MaskingSampler, 3, shard=BatchShard(4, rank=2, world_size=3))
    assert torch.equal(last_of_three.clips, whole.clips[2:])
    assert torch.equal(last_of_three.masks["keep"], keep[2:])

    unmasked = read_batch(RandomClipSampler, 3)
    assert unmasked.masks == {}
    assert torch.equal(unmasked.clips, whole.clips)
