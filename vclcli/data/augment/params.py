"""The recipe keys of augmentation, and the random parameters that are drawn from them for each clip."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field, ValidationInfo, field_validator

from vclcli.data.augment.plugins import AUGMENTATIONS, Augmentation
from vclcli.data.loading.sampling import FloatArray, IntArray
from vclcli.support.settings import ChoiceValidator, Fraction, Settings

BRIGHTNESS, CONTRAST, SATURATION, HUE = range(4)
LUMA_WEIGHTS = (0.2989, 0.587, 0.114)  # These weigh red, green and blue in a pixel's grey value.
_NUM_JITTER_OPERATIONS = 4
_IDENTITY_FACTORS = np.array([1.0, 1.0, 1.0, 0.0])
_MIN_BLUR_SIGMA = 0.1
_JITTER_KEYS = ("brightness", "contrast", "saturation", "hue")
# These keys have no effect on optical flow, which is only cropped and flipped.
COLOR_KEYS = (*_JITTER_KEYS, "jitter_chance", "grey_chance", "blur_chance", "blur_sigma", "augment")


class AugmentSettings(Settings):
    """The augmentation of training clips.

    Each clip is cropped, flipped, blurred, colour-jittered and made grey, in that order. It has random
    parameters of its own, which are the same for all its frames. Optical flow is only cropped and flipped.
    """

    crop_area: float = Field(
        0.3,
        gt=0,
        le=1,
        description="The smallest area of a random crop, as a fraction of the frame. It is the minimum "
        "`scale` of torchvision's `RandomResizedCrop`.",
    )
    crop_max_area: float = Field(1.0, gt=0, le=1, description="The largest area of a random crop.")
    crop_aspect: float = Field(
        2.0,
        ge=1,
        le=10,
        description="The largest aspect ratio of a random crop, whether wide or tall. It is the maximum "
        "`ratio` of torchvision's `RandomResizedCrop`, and its reciprocal is the minimum.",
    )
    flip_chance: Fraction = Field(0.5, description="The probability that a clip is flipped horizontally.")
    jitter_chance: Fraction = Field(
        0.8,
        description="The probability that a clip gets colour jitter, which changes its brightness, contrast, "
        "saturation and hue in a random order.",
    )
    brightness: Fraction = Field(
        0.8,
        description="The strength of brightness jitter. As in torchvision's `ColorJitter`, the factor is "
        "drawn uniformly between 1 minus and 1 plus this value.",
    )
    contrast: Fraction = Field(
        0.8,
        description="The strength of contrast jitter. The factor is drawn uniformly between 1 minus and 1 "
        "plus this value, and is applied about the mean of the whole clip, so that it adds no flicker.",
    )
    saturation: Fraction = Field(
        0.8,
        description="The strength of saturation jitter. The factor is drawn uniformly between 1 minus and 1 "
        "plus this value.",
    )
    hue: float = Field(
        0.2,
        ge=0,
        le=0.5,
        description="The largest shift of hue in either direction, as a fraction of the colour circle.",
    )
    grey_chance: Fraction = Field(0.2, description="The probability that a clip is converted to greyscale.")
    blur_chance: Fraction = Field(0.5, description="The probability that a clip gets a Gaussian blur.")
    blur_sigma: float = Field(
        2.0,
        ge=_MIN_BLUR_SIGMA,
        le=100,
        description="The largest standard deviation of the Gaussian blur, in pixels of the resized crop. "
        f"Each clip's is drawn uniformly between {_MIN_BLUR_SIGMA} and this value.",
    )
    augment: str | None = Field(
        None,
        description="The names of further augmentations from installed packages, with spaces between. They "
        "follow the built-in ones, in this order.",
    )

    @field_validator("crop_max_area")
    @classmethod
    def _check_not_below_crop_area(cls, area: float, info: ValidationInfo) -> float:
        if area < info.data.get("crop_area", 0):
            raise ValueError("it must not be below crop_area")
        return area

    @field_validator("augment")
    @classmethod
    def _check_installed(cls, names: str | None) -> str | None:
        return names and " ".join(map(ChoiceValidator(AUGMENTATIONS), names.split()))

    def build_plugins(self) -> list[Augmentation]:
        """Builds the augmentations that `augment` names."""
        return [self.configure(AUGMENTATIONS[name]()) for name in (self.augment or "").split()]

    def unused_keys(self) -> dict[str, str]:
        unused: dict[str, str] = {}
        if not self.jitter_chance:
            unused |= dict.fromkeys(_JITTER_KEYS, "jitter_chance is 0")
        if not self.blur_chance:
            unused["blur_sigma"] = "blur_chance is 0"
        return unused


class AugmentParams(NamedTuple):
    """The augmentation of each of N clips.

    Attributes:
        corner: The top and left of the crop, in pixels (N, 2).
        extent: The height and width of the crop, in pixels (N, 2).
        flip: Whether the clip is flipped horizontally (N,).
        blur_sigma: The standard deviation of the blur in output pixels, or 0 for no blur (N,).
        jitter_factors: The factors of brightness, contrast and saturation, and the shift of hue (N, 4).
        jitter_order: The order of those four operations, as indices into `jitter_factors` (N, 4).
        grayscale: Whether the clip is converted to greyscale (N,).
    """

    corner: IntArray
    extent: IntArray
    flip: NDArray[np.bool_]
    blur_sigma: FloatArray
    jitter_factors: FloatArray
    jitter_order: IntArray
    grayscale: NDArray[np.bool_]

    @property
    def changes_colour(self) -> bool:
        """Whether any clip is colour-jittered or made grey."""
        return bool(self.grayscale.any() or (self.jitter_factors != _IDENTITY_FACTORS).any())

    def select(self, clips: slice) -> "AugmentParams":
        """Returns the parameters of a range of the clips."""
        return AugmentParams._make(field[clips] for field in self)

    def geometry_only(self) -> "AugmentParams":
        """Returns the same crops and flips, with no blur and no change of colour."""
        return _make_geometric_params(self.corner, self.extent, self.flip)

    def with_same_crop(self, clips: int) -> "AugmentParams":
        """Returns parameters in which each run of this many clips has the crop and the flip of its first."""
        firsts = np.arange(len(self.flip)) // clips * clips
        return self._replace(corner=self.corner[firsts], extent=self.extent[firsts], flip=self.flip[firsts])


def to_tensor(values: NDArray[np.generic], dtype: type[np.floating] = np.float32) -> torch.Tensor:
    """Returns an array as a floating-point tensor on the host."""
    return torch.from_numpy(np.ascontiguousarray(values, dtype))


def sample_augment_params(
    settings: AugmentSettings, shapes: IntArray, rng: np.random.Generator
) -> AugmentParams:
    """Draws the parameters for clips whose heights and widths are `shapes` (N, 2).

    No clip's parameters depend on another clip's shape. A change in the order of the draws would change the
    batches of every run that is resumed.
    """
    count = len(shapes)

    def sample_events(probability: float) -> NDArray[np.bool_]:
        return rng.random(count) < probability

    extent = _sample_crop_extents(settings, shapes, rng)
    corner = (rng.random((count, 2)) * (shapes - extent + 1)).astype(np.int64)
    flip = sample_events(settings.flip_chance)

    sigmas = rng.uniform(_MIN_BLUR_SIGMA, settings.blur_sigma, count)
    is_blurred = sample_events(settings.blur_chance)

    strengths = np.array([settings.brightness, settings.contrast, settings.saturation, settings.hue])
    factors = _IDENTITY_FACTORS + strengths * rng.uniform(-1, 1, (count, _NUM_JITTER_OPERATIONS))
    is_jittered = sample_events(settings.jitter_chance)
    order = rng.permuted(_make_default_order(count), axis=1)
    return AugmentParams(
        corner=corner,
        extent=extent,
        flip=flip,
        blur_sigma=np.where(is_blurred, sigmas, 0.0),
        jitter_factors=np.where(is_jittered[:, None], factors, _IDENTITY_FACTORS),
        jitter_order=order,
        grayscale=sample_events(settings.grey_chance),
    )


def _sample_crop_extents(settings: AugmentSettings, shapes: IntArray, rng: np.random.Generator) -> IntArray:
    heights, widths = shapes.T
    areas = heights * widths * rng.uniform(settings.crop_area, settings.crop_max_area, len(shapes))
    # The aspect ratio is drawn from those at which the area fits in the frame, so no draw is rejected.
    fitting_log_aspects = np.log([areas / heights**2, widths**2 / areas])
    max_log_aspect = np.log(settings.crop_aspect)
    low, high = fitting_log_aspects.clip(-max_log_aspect, max_log_aspect)
    aspects = np.exp(low + (high - low) * rng.random(len(shapes)))
    extents: IntArray = np.sqrt([areas / aspects, areas * aspects]).T.round().astype(np.int64)
    return extents.clip(1, shapes)


def sample_augment_params_in_boxes(
    settings: AugmentSettings, shapes: IntArray, boxes: FloatArray, rng: np.random.Generator
) -> AugmentParams:
    """Does what `sample_augment_params` does, but draws each crop from within a square.

    Each row of `boxes` (N, 3) holds the y and x of a square's centre, as fractions of the height and width,
    and its side, as a fraction of the short side. A square that would cross an edge is moved inside.
    """
    short_sides = shapes.min(axis=1, keepdims=True)
    box_shapes = (boxes[:, 2:] * short_sides).round().astype(np.int64).clip(1).repeat(2, axis=1)
    centres = boxes[:, :2] * shapes
    box_corners = (centres - box_shapes / 2).round().astype(np.int64).clip(0, shapes - box_shapes)
    params = sample_augment_params(settings, box_shapes, rng)
    return params._replace(corner=params.corner + box_corners)


def make_square_crop_params(shapes: IntArray, position: float = 0.5, flip: bool = False) -> AugmentParams:
    """Returns parameters that crop the largest square of each clip, and change no colour.

    Args:
        shapes: The height and width of each clip (N, 2).
        position: Where the square lies along the longer side, from 0 to 1.
        flip: Whether every clip is flipped horizontally.
    """
    extent = shapes.min(axis=1, keepdims=True).repeat(2, axis=1)
    corner = ((shapes - extent) * position).astype(np.int64)
    return _make_geometric_params(corner, extent, np.full(len(shapes), flip))


def _make_geometric_params(corner: IntArray, extent: IntArray, flip: NDArray[np.bool_]) -> AugmentParams:
    count = len(corner)
    return AugmentParams(
        corner=corner,
        extent=extent,
        flip=flip,
        blur_sigma=np.zeros(count),
        jitter_factors=np.tile(_IDENTITY_FACTORS, (count, 1)),
        jitter_order=_make_default_order(count),
        grayscale=np.zeros(count, bool),
    )


def _make_default_order(count: int) -> IntArray:
    return np.tile(np.arange(_NUM_JITTER_OPERATIONS), (count, 1))
