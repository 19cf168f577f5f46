"""Converts HDR, wide gamuts and the matrices that FFmpeg's scaler lacks to the RGB of an SDR display.

FFmpeg's scaler can tone-map too, but it takes seconds to set up for each video, and shows white as grey.
"""

from functools import cache

import av
import numpy as np
from numpy.typing import ArrayLike, NDArray

from vclcli.media.colour_tags import ColourSpace, Matrix, Primaries, Transfer
from vclcli.media.planes import view_plane
from vclcli.media.transfer import (
    DISPLAY_GAMMA,
    Planes,
    compute_display_light,
    decode_signal,
    encode_signal,
    tone_map,
)

# Each gamut has the CIE x and y of its red, green and blue. All have the white D65.
_CHROMATICITIES = {
    Primaries.BT709: [(0.640, 0.330), (0.300, 0.600), (0.150, 0.060)],
    Primaries.BT2020: [(0.708, 0.292), (0.170, 0.797), (0.131, 0.046)],
    Primaries.DISPLAY_P3: [(0.680, 0.320), (0.265, 0.690), (0.150, 0.060)],
}
_D65 = (0.3127, 0.3290)

_YCGCO_TO_RGB = [[1, -1, 1], [1, 1, 0], [1, -1, -1]]
# ITU-R BT.2100 gives these in 4096ths.
_RGB_TO_LMS = np.array([[1688, 2146, 262], [683, 2951, 462], [99, 309, 3688]]) / 4096
_LMS_TO_ICTCP = {
    Transfer.PQ: np.array([[2048, 2048, 0], [6610, -13613, 7003], [17933, -17390, -543]]) / 4096,
    Transfer.HLG: np.array([[2048, 2048, 0], [3625, -7465, 3840], [9500, -9212, -288]]) / 4096,
}

# These are the zero and the extent of luma and of the two chroma planes, in 16 bits of limited range.
_ZEROS = 256 * np.array([16, 128, 128], np.float32).reshape(3, 1, 1)
_EXTENTS = 256 * np.array([219, 224, 224], np.float32).reshape(3, 1, 1)


def convert_to_sdr(frame: av.VideoFrame, space: ColourSpace) -> av.VideoFrame:
    """Returns a frame as planar 8-bit RGB with the primaries of BT.709.

    Args:
        frame: A `yuv444p16le` frame of limited range. If FFmpeg's scaler knows the source's matrix, it has
            replaced that with the one of BT.2020.
        space: The source's colour space.
    """
    codes = np.stack([view_plane(frame, index) for index in range(3)])
    signal = _convert_to_rgb((codes - _ZEROS) / _EXTENTS, space)
    light = compute_display_light(signal, space.transfer, _get_luma_weights(space.primaries))
    light = _multiply(_compute_rgb_to_bt709(space.primaries), light).clip(0)
    if space.transfer is not Transfer.SDR:
        light = tone_map(light)
    red, green, blue = 255 * light.clip(0, 1) ** (1 / DISPLAY_GAMMA) + 0.5
    converted = av.VideoFrame(frame.width, frame.height, "gbrp")
    for index, levels in enumerate((green, blue, red)):
        view_plane(converted, index)[:] = levels
    return converted


def _convert_to_rgb(planes: Planes, space: ColourSpace) -> Planes:
    """Returns the RGB signal for luma from 0 to 1 and chroma from -0.5 to 0.5, by the formulas of H.273."""
    if space.matrix is Matrix.YCGCO:
        return _multiply(_YCGCO_TO_RGB, planes)
    if space.matrix is Matrix.ICTCP:
        lms = decode_signal(_multiply(np.linalg.inv(_LMS_TO_ICTCP[space.transfer]), planes), space.transfer)
        return encode_signal(_multiply(np.linalg.inv(_RGB_TO_LMS), lms), space.transfer)

    is_derived = space.matrix in (Matrix.DERIVED, Matrix.DERIVED_CONSTANT_LUMINANCE)
    weights = _get_luma_weights(space.primaries if is_derived else Primaries.BT2020)
    if space.matrix in (Matrix.BT2020_CONSTANT_LUMINANCE, Matrix.DERIVED_CONSTANT_LUMINANCE):
        return _convert_constant_luminance(planes, weights, space.transfer)
    luma, blue_difference, red_difference = planes
    red = luma + 2 * (1 - weights[0]) * red_difference
    blue = luma + 2 * (1 - weights[2]) * blue_difference
    return np.stack([red, _solve_for_green(luma, red, blue, weights), blue])


def _convert_constant_luminance(planes: Planes, weights: NDArray[np.float32], transfer: Transfer) -> Planes:
    """Returns the RGB signal for planes whose luma was summed in linear light."""
    luma, blue_difference, red_difference = planes
    # A colour difference has one scale below zero and another above.
    below, above = 2 * encode_signal(1 - weights, transfer), 2 * (1 - encode_signal(weights, transfer))
    red = luma + red_difference * np.where(red_difference < 0, below[0], above[0])
    blue = luma + blue_difference * np.where(blue_difference < 0, below[2], above[2])
    luminance, linear_red, linear_blue = decode_signal(np.stack([luma, red, blue]), transfer)
    green = encode_signal(_solve_for_green(luminance, linear_red, linear_blue, weights), transfer)
    return np.stack([red, green, blue])


def _solve_for_green(total: Planes, red: Planes, blue: Planes, weights: NDArray[np.float32]) -> Planes:
    """Returns the green (H, W) with which red and blue give a weighted total."""
    green: Planes = (total - weights[0] * red - weights[2] * blue) / weights[1]
    return green


@cache
def _compute_rgb_to_xyz(primaries: Primaries) -> NDArray[np.float32]:
    """Returns the matrix (3, 3) from linear RGB to CIE XYZ, which takes white to a luminance of 1."""
    x, y = np.array([*_CHROMATICITIES[primaries], _D65]).T
    xyz = np.stack([x, y, 1 - x - y]) / y
    matrix: NDArray[np.float32] = (xyz[:, :3] * np.linalg.solve(xyz[:, :3], xyz[:, 3])).astype(np.float32)
    return matrix


@cache
def _compute_rgb_to_bt709(primaries: Primaries) -> NDArray[np.float32]:
    """Returns the matrix (3, 3) from linear RGB with these primaries to that of BT.709."""
    matrix = np.linalg.solve(_compute_rgb_to_xyz(Primaries.BT709), _compute_rgb_to_xyz(primaries))
    return matrix.astype(np.float32)


def _get_luma_weights(primaries: Primaries) -> NDArray[np.float32]:
    weights: NDArray[np.float32] = _compute_rgb_to_xyz(primaries)[1]
    return weights


def _multiply(matrix: ArrayLike, planes: Planes) -> Planes:
    return np.tensordot(np.asarray(matrix, np.float32), planes, 1)
