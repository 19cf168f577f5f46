"""Cuts out what the network sees of each detection: an image crop, or the lidar points in its box."""

import hashlib
import tempfile
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from vclcli.core.sharding import BatchShard
from vclcli.core.transfer import to_device
from vclcli.data.augment.apply import apply_augmentation
from vclcli.data.augment.params import make_square_crop_params, sample_augment_params, to_tensor
from vclcli.data.augment.plugins import apply_plugin_augmentations
from vclcli.data.store.content import compute_source_content_hash
from vclcli.media.packets import UInt8Array
from vclcli.methods.appearance import FrozenFeatures, ImageCrops, PointClouds, ReidInput
from vclcli.support.reporting import log, pluralize
from vclcli.support.temporary import translate_tmpdir_errors
from vclcli.tracking.boxes import BoolArray, FloatArray
from vclcli.tracking.io.frames import FrameObserver
from vclcli.tracking.io.inputs import SequenceInputs
from vclcli.training.recipes.schema import Recipe

_MAX_CROP_SIDE = 112  # Few boxes are wider. A network that takes a larger size gets enlarged crops.
_POINTS_PER_BOX = 150
_MIN_POINTS = 5
_BOX_MARGIN_METRES = 0.2

# These are the standard deviations of the augmentation of point clouds.
_BOX_SHIFT_METRES = 0.05
_POINT_JITTER_METRES = 0.01
_HALF_TURN = np.array([-1, 1, -1])


# This makes the one pass over a sequence's video, and shows its frames to an observer.
ReadVideo = Callable[[SequenceInputs, FrameObserver], None]


class CropStore(ABC):
    """One crop for each of a sequence's N detections, in a temporary file. Add all, then read."""

    def __init__(self, shape: tuple[int, ...], dtype: type[np.generic]) -> None:
        self._blank = np.zeros(shape, dtype)
        self._has_crop: list[bool] = []
        with translate_tmpdir_errors():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    @cached_property
    def values(self) -> np.ndarray:
        """The crops (N, ...), memory-mapped."""
        return np.memmap(self._file, self._blank.dtype, "r", shape=(len(self._has_crop), *self._blank.shape))

    @cached_property
    def has_crop(self) -> BoolArray:
        """Which detections have a crop (N,). The values of the others are zero."""
        return np.array(self._has_crop, bool)

    def add(self, crop: np.ndarray | None) -> None:
        """Stores the next detection's crop, or that it has none."""
        self._has_crop.append(crop is not None)
        with translate_tmpdir_errors():
            self._file.write((self._blank if crop is None else crop.astype(self._blank.dtype)).tobytes())
            self._file.flush()

    @staticmethod
    @abstractmethod
    def to_input(
        values: np.ndarray, recipe: Recipe, device: torch.device, rng: np.random.Generator | None = None
    ) -> ReidInput:
        """Turns rows of `values` into the network's input. With `rng`, they are augmented."""

    def compute_source_digest(self) -> str:
        """Returns a digest of what the crops were cut from."""
        return hashlib.sha256(self.values.data).hexdigest()

    def list_video_hashes(self) -> list[str]:
        """Returns the content hash of the video that the crops were cut from, if there is one."""
        return []


class ImageCropStore(CropStore):
    """The contents of 2D boxes, resized to squares of uint8 RGB (N, size, size, 3)."""

    def __init__(self, video: Path, size: int) -> None:
        super().__init__((size, size, 3), np.uint8)
        self._video = video
        self._size = size

    def add_frame(self, image: UInt8Array, boxes: FloatArray, scale: FloatArray) -> None:
        """Cuts boxes (M, 4) out of an RGB frame (H, W, 3). `scale` (4,) takes them to its pixels."""
        picture = Image.fromarray(image)
        for box in (boxes * scale).clip(0, picture.size * 2):
            if (box[2:] - box[:2]).min() >= 1:
                self.add(np.asarray(picture.resize((self._size,) * 2, Image.Resampling.BILINEAR, tuple(box))))
            else:
                self.add(None)

    @staticmethod
    def to_input(
        values: np.ndarray, recipe: Recipe, device: torch.device, rng: np.random.Generator | None = None
    ) -> ImageCrops:
        sizes = np.tile(values.shape[1:3], (len(values), 1))
        if rng:
            params = sample_augment_params(recipe.augmentation, sizes, rng)
        else:
            params = make_square_crop_params(sizes)
        # The augmentation takes clips (N, H, 3, T, W), so each crop becomes a clip of one frame.
        clips = torch.from_numpy(values.transpose(0, 1, 3, 2)[:, :, :, None].copy())
        clips = apply_augmentation(to_device(clips, device), params, recipe.run.size)
        if rng:
            plugins = recipe.augmentation.build_plugins()
            clips = apply_plugin_augmentations(plugins, clips, rng, len(clips), BatchShard())
        return ImageCrops(clips.squeeze(2))

    def compute_source_digest(self) -> str:
        return compute_source_content_hash(self._video)

    def list_video_hashes(self) -> list[str]:
        return [self.compute_source_digest()]


class PointCloudStore(CropStore):
    """The lidar points in 3D boxes, sampled to a fixed number, as `PointClouds` defines them (N, P, 3)."""

    def __init__(self, inputs: SequenceInputs) -> None:
        detections = inputs.detections
        super().__init__((_POINTS_PER_BOX, 3), np.float32)
        rng = np.random.default_rng(0)
        missing_frames = []
        for frame, rows in detections.iter_frames():
            scan = inputs.read_scan(frame)
            if scan is None:
                missing_frames.append(frame)
                scan = np.zeros((0, 3))
            for box in detections.box3d[rows]:
                points = crop_points_to_box(scan, box)
                if len(points) >= _MIN_POINTS:
                    # `resize` drops surplus points, and repeats the points if there are too few.
                    self.add(np.resize(rng.permutation(points), (_POINTS_PER_BOX, 3)))
                else:
                    self.add(None)
        if missing_frames:
            _warn_of_missing_scans(inputs.lidar, missing_frames)

    @staticmethod
    def to_input(
        values: np.ndarray, recipe: Recipe, device: torch.device, rng: np.random.Generator | None = None
    ) -> PointClouds:
        if rng:
            # Detectors confuse front and back, and misplace a box a little.
            is_turned = rng.random((len(values), 1, 1)) < 0.5
            shifts = rng.normal(0, _BOX_SHIFT_METRES, (len(values), 1, 3))
            jitter = rng.normal(0, _POINT_JITTER_METRES, values.shape)
            values = np.where(is_turned, values * _HALF_TURN, values) + shifts + jitter
        return PointClouds(to_device(to_tensor(values), device))


class FeatureStore(CropStore):
    """What a frozen encoder makes of each crop (N, width), so that it need see each only once."""

    def __init__(self, features: FloatArray) -> None:
        super().__init__(features.shape[1:], np.float32)
        for row in features:
            self.add(row if row.any() else None)

    @staticmethod
    def to_input(
        values: np.ndarray, recipe: Recipe, device: torch.device, rng: np.random.Generator | None = None
    ) -> FrozenFeatures:
        return FrozenFeatures(to_device(to_tensor(values), device))


def cut_crops(
    sequences: list[SequenceInputs], read_video: ReadVideo, recipe: Recipe
) -> list[tuple[SequenceInputs, CropStore]]:
    """Cuts point clouds where there are lidar scans, and otherwise image crops.

    Returns:
        The sequences that have detections, each with its crops.
    """
    cropped: list[tuple[SequenceInputs, CropStore]] = []
    for inputs in sequences:
        if inputs.frame_source:
            store = ImageCropStore(inputs.frame_source.path, min(recipe.run.short_side, _MAX_CROP_SIDE))
            read_video(inputs, store)
            cropped.append((inputs, store))
        else:
            cropped.append((inputs, PointCloudStore(inputs)))
    return [(inputs, store) for inputs, store in cropped if len(inputs.detections)]


def crop_points_to_box(scan: FloatArray, box: FloatArray) -> FloatArray:
    """Returns the points of a scan (P, 3) that lie in or just beside a 3D box, in the box's own axes."""
    height, width, length = box[:3]
    bottom_centre, yaw = box[3:6], box[6]
    # A cheap test on the ground plane spares most points the rotation.
    is_near = (np.abs(scan[:, ::2] - bottom_centre[::2]) < length + width).all(axis=1)
    offsets = scan[is_near] - bottom_centre + [0, height / 2, 0]
    cos, sin = np.cos(yaw), np.sin(yaw)
    points = offsets @ np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]])
    half_sizes = np.array([length + 2 * _BOX_MARGIN_METRES, height, width + 2 * _BOX_MARGIN_METRES]) / 2
    return np.asarray(points[(np.abs(points) <= half_sizes).all(axis=1)])


def _warn_of_missing_scans(folder: Path | None, frames: list[int]) -> None:
    log.warning(
        "%s: %s missing or cut short, first %06d.bin. Motion alone is used there.",
        folder,
        pluralize(len(frames), "scan is", "scans are"),
        frames[0],
    )
