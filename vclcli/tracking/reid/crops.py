"""Cuts out what the network sees of each detection: an image crop, or the lidar points in its box."""

import hashlib
import tempfile
from abc import ABC, abstractmethod
from itertools import repeat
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
from vclcli.methods.appearance import ImageCrops, PointClouds, ReidInput
from vclcli.support.reporting import log, pluralize, progress_bar
from vclcli.support.temporary import translate_tmpdir_errors
from vclcli.tracking.box_table import BoxTable
from vclcli.tracking.boxes import FloatArray
from vclcli.tracking.io.frames import FrameSource
from vclcli.tracking.io.inputs import SequenceInputs
from vclcli.training.recipes.schema import Recipe

_FRAME_SHORT_SIDE = 720
_POINTS_PER_BOX = 150
_MIN_POINTS = 5
_BOX_MARGIN_METRES = 0.2

# These are the standard deviations of the augmentation of point clouds.
_BOX_SHIFT_METRES = 0.05
_POINT_JITTER_METRES = 0.01
_HALF_TURN = np.array([-1, 1, -1])


class CropStore(ABC):
    """One crop for each of a sequence's N detections, in a temporary file.

    Attributes:
        values: The crops (N, ...), memory-mapped.
        has_crop: Which detections have a crop (N,). The values of the others are zero.
    """

    def __init__(self, count: int, shape: tuple[int, ...], dtype: type[np.generic]) -> None:
        self.has_crop = np.zeros(count, bool)
        with translate_tmpdir_errors(), tempfile.TemporaryFile() as file:
            # A full disk kills a process that writes to a memory map, so the space is claimed first.
            file.writelines(repeat(np.zeros(shape, dtype).tobytes(), count))
            file.flush()
            self.values: np.ndarray = np.memmap(file, dtype, "r+", shape=(count, *shape))

    @staticmethod
    @abstractmethod
    def to_input(
        values: np.ndarray, recipe: Recipe, device: torch.device, rng: np.random.Generator | None = None
    ) -> ReidInput:
        """Turns rows of `values` into the network's input. With `rng`, they are augmented."""

    @abstractmethod
    def compute_source_digest(self) -> str:
        """Returns a digest of what the crops were cut from."""

    def list_video_hashes(self) -> list[str]:
        """Returns the content hash of the video that the crops were cut from, if there is one."""
        return []


class ImageCropStore(CropStore):
    """The contents of 2D boxes, resized to squares of uint8 RGB (N, size, size, 3)."""

    def __init__(self, detections: BoxTable, frame_source: FrameSource, size: int) -> None:
        super().__init__(len(detections), (size, size, 3), np.uint8)
        self._video = frame_source.path
        with progress_bar("Cropping") as show:
            for frame, pixels, scale in frame_source.read(_FRAME_SHORT_SIDE, detections):
                image = Image.fromarray(pixels)
                rows = detections.frame_slice(frame)
                limits = (image.width, image.height, image.width, image.height)
                boxes = (detections.box2d[rows] * scale).clip(0, limits)
                for row, box in enumerate(boxes, start=rows.start):
                    if (box[2:] - box[:2]).min() >= 1:
                        self.values[row] = image.resize((size, size), Image.Resampling.BILINEAR, tuple(box))
                        self.has_crop[row] = True
                show(frame_source.measure_progress(frame, detections), f"frame {frame + 1:,}")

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
        super().__init__(len(detections), (_POINTS_PER_BOX, 3), np.float32)
        rng = np.random.default_rng(0)
        missing_frames = []
        for frame, rows in detections.iter_frames():
            scan = inputs.read_scan(frame)
            if scan is None:
                missing_frames.append(frame)
                continue
            for row, box in enumerate(detections.box3d[rows], start=rows.start):
                points = crop_points_to_box(scan, box)
                if len(points) >= _MIN_POINTS:
                    # `resize` drops surplus points, and repeats the points if there are too few.
                    self.values[row] = np.resize(rng.permutation(points), (_POINTS_PER_BOX, 3))
                    self.has_crop[row] = True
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

    def compute_source_digest(self) -> str:
        return hashlib.sha256(self.values.data).hexdigest()


def cut_crops(inputs: SequenceInputs, image_size: int) -> CropStore:
    """Cuts point clouds if the sequence has lidar scans, and otherwise image crops of `image_size` pixels."""
    if inputs.lidar:
        return PointCloudStore(inputs)
    assert inputs.frame_source
    return ImageCropStore(inputs.detections, inputs.frame_source, image_size)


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
