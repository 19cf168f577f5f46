"""Finds what differs from a scene's usual picture and what moves, as soft masks from 0 to 1."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import label, maximum_filter, minimum_filter, uniform_filter

Floats = NDArray[np.float32]

# A difference starts to count at the first of two levels, and counts fully at the second. All levels here are
# for a picture that spans _USUAL_RANGE, and shrink with the contrast of a darker or a flatter one.
_FOREGROUND_LEVELS = (10, 30)
_MOTION_LEVELS = (5, 30)
_USUAL_RANGE = 160
_MIN_CONTRAST = 0.25
_OUTLIER_LEVELS = (20, 20, 10, 10)  # Each round of the fit of an exposure ignores what is this far off.
_FLAT_LEVELS = 5  # In a picture that varies less, an exposure is only a gain.
_BLACK_LEVEL = 8  # It keeps the ratio of two dark pixels finite.
_GAIN_LIMITS = (0.2, 5)
_MOTION_REACH_PIXELS = 13
_MIN_REGION_VALUE = 0.1
_REGION_REACH_PIXELS = 5  # Pale clothes on a pale floor break a figure into parts.


def measure_levels(picture: Floats) -> tuple[float, float]:
    """Returns the dark and the bright level of a picture."""
    low, high = np.percentile(picture, [2, 98])
    return float(low), float(high)


def measure_contrast(picture: Floats) -> float:
    """Returns the share of the usual range of levels that a picture spans, within limits."""
    low, high = measure_levels(picture)
    return min(max((high - low) / _USUAL_RANGE, _MIN_CONTRAST), 1)


def match_exposure(frames: Floats, picture: Floats) -> Floats:
    """Undoes the gain and the offset by which each channel of frames (T, 3, H, W) differs from a picture.

    They are fitted by iteratively reweighted least squares, so that a subject in the frame does not count.
    """
    contrast = measure_contrast(picture)
    seen = frames[..., ::2, ::2].reshape(len(frames), 3, -1)
    usual = picture[:, ::2, ::2].reshape(1, 3, -1)
    gains = np.median((seen + _BLACK_LEVEL) / (usual.clip(0) + _BLACK_LEVEL), axis=2, keepdims=True)
    offsets = _BLACK_LEVEL * (gains - 1)
    ridge = (_FLAT_LEVELS * contrast) ** 2
    for levels in _OUTLIER_LEVELS:
        errors = abs(seen - gains * usual - offsets).max(axis=1, keepdims=True) / (levels * contrast)
        weights = (1 + errors**2) ** -2
        weights /= weights.sum(axis=2, keepdims=True)
        seen_mean, usual_mean = ((weights * each).sum(axis=2, keepdims=True) for each in (seen, usual))
        centred = usual - usual_mean
        covariances = (weights * centred * seen).sum(axis=2, keepdims=True)
        variances = (weights * centred**2).sum(axis=2, keepdims=True)
        gains = ((covariances + ridge * gains) / (variances + ridge)).clip(*_GAIN_LIMITS)
        offsets = seen_mean - gains * usual_mean
    matched: Floats = (frames - offsets[..., None]) / gains[..., None]
    return matched


def estimate_background(frames: Floats, motion: Floats) -> Floats:
    """Returns the usual picture (3, H, W) of frames (T, 3, H, W), given what moves round each (T, H, W).

    It is each pixel's median, in which a frame counts most if something moves elsewhere and not there. So a
    place that is taken for most of the time still shows empty.
    """
    frames = match_exposure(frames, np.median(frames, axis=0))
    near = uniform_filter(motion, (1, _MOTION_REACH_PIXELS, _MOTION_REACH_PIXELS))
    weights = (1 + near / (near.mean(axis=(1, 2), keepdims=True) / 4 + 1e-3)) ** -2
    weights = np.broadcast_to(weights[:, None], frames.shape)
    background: Floats = np.quantile(frames, 0.5, axis=0, weights=weights, method="inverted_cdf")
    return background


def find_foreground(frames: Floats, background: Floats, contrast: float) -> Floats:
    """Returns masks (T, H, W). A pixel may match a neighbour, as a camera or a rug shifts a little."""
    above = frames - maximum_filter(background, (1, 3, 3))
    below = minimum_filter(background, (1, 3, 3)) - frames
    return _ramp(np.maximum(above, below).max(axis=1) / contrast, *_FOREGROUND_LEVELS)


def find_motion(frames: Floats, contrast: float) -> Floats:
    """Returns masks (T, H, W) of the change from the frame before. The first is empty."""
    return _ramp(abs(np.diff(frames, axis=0, prepend=frames[:1])).max(axis=1) / contrast, *_MOTION_LEVELS)


def keep_largest_region(masks: Floats) -> Floats:
    """Leaves one region in each mask (T, H, W), since a patch of sunlight would distort a figure."""
    reach = (1, _REGION_REACH_PIXELS, _REGION_REACH_PIXELS)
    within_frame = np.pad(np.ones((1, 3, 3)), ((1, 1), (0, 0), (0, 0)))
    regions, _ = label(maximum_filter(masks > _MIN_REGION_VALUE, reach), within_frame)
    sizes = np.r_[0, np.bincount(regions.ravel(), masks.ravel())[1:]][regions]
    largest: Floats = masks * ((sizes == sizes.max(axis=(1, 2), keepdims=True)) & (regions > 0))
    return largest


def _ramp(differences: Floats, low: float, high: float) -> Floats:
    return ((differences - low) / (high - low)).clip(0, 1)
