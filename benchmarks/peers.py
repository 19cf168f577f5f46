"""Builds the baseline data loader: a common decoder reads the source files, and torchvision v2 augments."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import av
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, RandomSampler
from torchvision.transforms import v2

from vclcli.data.augment.geometry import compute_blur_radius
from vclcli.data.augment.params import AugmentSettings
from vclcli.support.machine import available_cpu_count
from vclcli.training.recipes.schema import Recipe

SOURCE_FPS = 25
MIN_BLUR_SIGMA = 0.1
UNREADABLE_FRAMES = 2  # A file's header can count frames that are not there.
SAMPLES_PER_EPOCH = 10**6  # No benchmark reaches the end of an epoch, where the workers would restart.


class OpenVideo(NamedTuple):
    """A source file that a decoder has opened.

    Attributes:
        num_frames: The length of the video, according to the decoder.
        read_frames: A function from T frame indices to uint8 frames (T, 3, H, W).
    """

    num_frames: int
    read_frames: Callable[[list[int]], Tensor]


Decoder = Callable[[str], OpenVideo]


def open_with_torchcodec(path: str) -> OpenVideo:
    """Opens a video with torchcodec, on one thread and with approximate seeking."""
    from torchcodec.decoders import VideoDecoder

    video = VideoDecoder(path, seek_mode="approximate", num_ffmpeg_threads=1)

    def read_frames(indices: list[int]) -> Tensor:
        return video.get_frames_at(indices).data

    return OpenVideo(len(video), read_frames)


def open_with_pyav(path: str) -> OpenVideo:
    """Opens a video with PyAV. A read seeks to a keyframe, and converts only the frames that are wanted."""
    container = av.open(path)
    stream = container.streams.video[0]
    stream.thread_count = 1
    ticks_per_frame = 1 / (stream.average_rate * stream.time_base)

    def read_frames(indices: list[int]) -> Tensor:
        container.seek(stream.start_time + int(indices[0] * ticks_per_frame), stream=stream)
        converter = av.video.reformatter.VideoReformatter()
        frames = []
        for frame in container.decode(stream):
            number = round((frame.pts - stream.start_time) / ticks_per_frame)
            while len(frames) < len(indices) and indices[len(frames)] <= number:
                frames.append(converter.reformat(frame, format="rgb24", threads=1).to_ndarray())
            if len(frames) == len(indices):
                break
        return torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2)

    return OpenVideo(stream.frames, read_frames)


def open_with_decord(path: str) -> OpenVideo:
    """Opens a video with decord, on one thread."""
    from decord import VideoReader

    video = VideoReader(path, num_threads=1)

    def read_frames(indices: list[int]) -> Tensor:
        return torch.from_numpy(video.get_batch(indices).asnumpy()).permute(0, 3, 1, 2)

    return OpenVideo(len(video), read_frames)


def open_with_pytorchvideo(path: str) -> OpenVideo:
    """Opens a video with PyTorchVideo, which decodes a span of time, so the frames are picked from that."""
    from pytorchvideo.data.encoded_video import EncodedVideo

    video = EncodedVideo.from_path(path, decode_audio=False)

    def read_frames(indices: list[int]) -> Tensor:
        span = video.get_clip(indices[0] / SOURCE_FPS, (indices[-1] + 1) / SOURCE_FPS)["video"]
        offsets = (torch.tensor(indices) - indices[0]).clamp(max=span.shape[1] - 1)
        return span[:, offsets].transpose(0, 1).byte()

    return OpenVideo(int(video.duration * SOURCE_FPS), read_frames)


def build_torchvision_transform(settings: AugmentSettings, size: int) -> v2.Compose:
    """Builds vcl's augmentation in torchvision. It stays in uint8 until the last step, which is fastest."""
    crop = v2.RandomResizedCrop(
        size, scale=(settings.crop_area, 1), ratio=(1 / settings.crop_aspect, settings.crop_aspect)
    )
    jitter = v2.ColorJitter(settings.brightness, settings.contrast, settings.saturation, settings.hue)
    blur = v2.GaussianBlur(2 * compute_blur_radius(size) + 1, (MIN_BLUR_SIGMA, settings.blur_sigma))
    return v2.Compose(
        [
            crop,
            v2.RandomHorizontalFlip(settings.flip_chance),
            v2.RandomApply([jitter], settings.jitter_chance),
            v2.RandomGrayscale(settings.grey_chance),
            v2.RandomApply([blur], settings.blur_chance),
            v2.ToDtype(torch.float32, scale=True),
        ]
    )


class _ClipPairs(Dataset[Tensor]):
    """Gives two augmented clips (2, 3, T, H, W) of each video, for which it opens the file only once."""

    def __init__(self, paths: list[str], recipe: Recipe, frames: int, decoder: Decoder) -> None:
        self.paths = paths
        self.decoder = decoder
        self.offsets = round(SOURCE_FPS / recipe.run.fps) * torch.arange(frames)
        self.transform = build_torchvision_transform(recipe.augmentation, recipe.run.size)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Tensor:
        video = self.decoder(self.paths[index])
        num_frames = video.num_frames - UNREADABLE_FRAMES
        num_starts = max(1, num_frames - int(self.offsets[-1]))
        starts = torch.randint(num_starts, (2, 1)).sort(dim=0).values
        clips = []
        for frame_indices in (starts + self.offsets).clamp(max=num_frames - 1):
            frames = video.read_frames(frame_indices.tolist())
            clips.append(self.transform(frames).transpose(0, 1))
        return torch.stack(clips)


def iter_baseline_batches(
    paths: list[str], recipe: Recipe, frames: int, decoder: Decoder = open_with_torchcodec
) -> Iterator[Tensor]:
    """Starts a `DataLoader` with one worker for each core.

    Args:
        paths: The source files, which are taken to have `SOURCE_FPS` frames a second.
        recipe: The recipe whose batch size, frame rate, crop size and augmentation are used.
        frames: The number of frames T in a clip.
        decoder: The function that opens a file.

    Returns:
        An iterator of float32 batches (B, 2, 3, T, H, W) in [0, 1].
    """
    dataset = _ClipPairs(paths, recipe, frames, decoder)
    loader = DataLoader(
        dataset,
        batch_size=recipe.run.batch_size,
        sampler=RandomSampler(dataset, num_samples=SAMPLES_PER_EPOCH),
        num_workers=available_cpu_count(),
        pin_memory=torch.cuda.is_available(),
    )
    return iter(loader)
