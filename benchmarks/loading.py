"""Augmented clips a second from disk, with CVRL's settings, beside torchcodec with torchvision v2."""

import sys
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from statistics import median

import torch
from measure import arguments, judge, scratch, vcl
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, RandomSampler
from torchcodec.decoders import VideoDecoder
from torchvision.transforms import v2

from vclcli.core.views import RgbView
from vclcli.data.prepared import PreparedData
from vclcli.data.samplers import SAMPLERS
from vclcli.support.machine import core_count
from vclcli.training.device import choose_device, choose_precision
from vclcli.training.feed import training_batches
from vclcli.training.recipe import resolve
from vclcli.training.recipe_file import find_recipe

FRAMES, STRIDE, SIZE, BATCH = 16, 2, 112, 16
WARM_UP, TIMED, ROUNDS = 4, 30, 3  # batches; far more are timed than either side can read ahead


class PeerClips(Dataset[Tensor]):
    """Two clips (2, T, 3, H, W) from one opening of the source, kept as uint8 until the last step."""

    def __init__(self, paths: list[str]) -> None:
        self.paths = paths
        self.augment = v2.Compose(
            [
                v2.RandomResizedCrop(SIZE, scale=(0.3, 1), ratio=(0.5, 2)),
                v2.RandomHorizontalFlip(),
                v2.RandomApply([v2.ColorJitter(0.8, 0.8, 0.8, 0.2)], 0.8),
                v2.RandomGrayscale(0.2),
                v2.RandomApply([v2.GaussianBlur(11, (0.1, 2))], 0.5),
                v2.ToDtype(torch.float32, scale=True),
            ]
        )

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, number: int) -> Tensor:
        video = VideoDecoder(self.paths[number], seek_mode="approximate", num_ffmpeg_threads=1)
        starts = torch.randint(max(1, len(video) - FRAMES * STRIDE), (2, 1)).sort(dim=0).values
        numbers = (starts + STRIDE * torch.arange(FRAMES)).clamp(max=len(video) - 1)
        return torch.stack([self.augment(video.get_frames_at(row.tolist()).data) for row in numbers])


def clips_per_second(batches: Iterator[Tensor]) -> float:
    for batch in islice(batches, WARM_UP):
        assert batch.numel() == BATCH * 2 * FRAMES * 3 * SIZE**2
    began = time.perf_counter()
    return sum(2 * len(batch) for batch in islice(batches, TIMED)) / (time.perf_counter() - began)


def ours(data: PreparedData) -> float:
    file, device = find_recipe("cvrl"), choose_device("cpu")
    changes = {"paper": True, "size": SIZE, "read_size": 128, "batch_size": BATCH, "memory_gb": 0}
    recipe = resolve("cvrl", file.values(), file.path, changes)
    batches = training_batches(recipe, data.samples("train"), SAMPLERS["gap"](), [RgbView()])
    with closing(batches.starting_at(0, device, choose_precision("auto", device))) as stream:
        return clips_per_second(batch.clips for batch in stream)


def peer(data: PreparedData) -> float:
    clips = PeerClips([data.paths[sample.video] for sample in data.samples("train")])
    order = RandomSampler(clips, num_samples=10**6)
    return clips_per_second(iter(DataLoader(clips, BATCH, sampler=order, num_workers=core_count())))


def main() -> bool:
    ucf = arguments(__doc__).parse_args().data / "ucf10"
    with scratch() as folder:
        vcl("prepare", ucf / "videos", "--splits", ucf / "splits", "--out", folder)
        data = PreparedData.open(folder)
        ratios = []
        for _ in range(ROUNDS):
            mine, theirs = ours(data), peer(data)
            print(f"clips a second: vcl {mine:.0f}, torchcodec with torchvision {theirs:.0f}", flush=True)
            ratios.append(mine / theirs)
    return judge("median ratio", median(ratios), least=4)


if __name__ == "__main__":
    sys.exit(not main())
