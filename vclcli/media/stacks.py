"""Reads a TIFF stack, in which a microscope saves a video with one page for each frame.

FFmpeg reads only the first page of such a file.
"""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG, TiffFile, TiffFileError, TiffPage, TiffPageSeries

from vclcli.media.facts import UnreadableVideoError
from vclcli.media.streams import MAX_PIXELS, FramesTooLargeError

_PICTURE_AXES = "YXS"  # These are tifffile's codes for the rows, the columns and the samples of a pixel.
_CHANNEL_AXIS = "C"
# tifffile labels the pages as channels unless its caller names the axes, so more than this many are frames.
_MAX_CHANNELS = 8
_ONE_SAMPLE_MODELS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE)

# tifffile logs each flaw of a file in its own terms. What matters to a user is reported here.
logging.getLogger("tifffile").disabled = True


def has_several_frames(path: Path) -> bool:
    """Returns whether a TIFF file is a stack. The channels and the thumbnails of one picture make none."""
    try:
        with _open_tiff(path) as tiff:
            if _is_cut_short(tiff):
                return True
            series = _list_series(tiff)
            axes = _list_outer_axes(series[0])
            has_frames = any(axis != _CHANNEL_AXIS or size > _MAX_CHANNELS for axis, size in axes)
            return has_frames or len(series) > 1
    except Exception:  # tifffile raises errors of many kinds. FFmpeg will say what is wrong with the file.
        return False


@contextmanager
def open_stack(path: Path) -> Iterator[list[Callable[[], av.VideoFrame | None]]]:
    """Yields a function for each frame of a stack, which returns that frame, or None if it cannot be read.

    Raises:
        UnreadableVideoError: If the file is cut short, or its pages are not the frames of one video.
    """
    try:
        with _open_tiff(path) as tiff:
            # Without its end, nothing says for sure which pages are frames and which are channels.
            if _is_cut_short(tiff):
                raise UnreadableVideoError("it ends before its last page; copy or save it again")
            all_series = _list_series(tiff)
            _check_is_one_video(all_series)
            yield [
                partial(_read_frame, read_page, series.keyframe)
                for series in all_series
                for read_page in _list_page_readers(tiff, series)
            ]
    except (UnreadableVideoError, OSError):
        raise
    except Exception as error:
        raise UnreadableVideoError("its list of pages is damaged; copy or save it again") from error


def _read_frame(read_page: Callable[[], NDArray[Any]] | None, page: TiffPage) -> av.VideoFrame | None:
    if read_page is None:
        return None
    try:
        pixels = read_page()
    except (ValueError, RuntimeError):  # The codecs of imagecodecs raise the second kind.
        return None
    return _make_frame(pixels, page)


def _open_tiff(path: Path) -> TiffFile:
    # OME's metadata can name other files, and a source must not make vcl open any.
    return TiffFile(path, _multifile=False)


def _list_series(tiff: TiffFile) -> list[TiffPageSeries]:
    """Returns the runs of pages that are as large as the first. Each append to a file starts another."""
    first = tiff.series[0].keyframe
    return [series for series in tiff.series if series.keyframe.shape == first.shape]


def _list_outer_axes(series: TiffPageSeries) -> list[tuple[str, int]]:
    """Returns the code and the length of each axis along which a series has several pictures."""
    axes = zip(series.axes, series.shape, strict=True)
    return [(axis, size) for axis, size in axes if axis not in _PICTURE_AXES and size > 1]


def _is_cut_short(tiff: TiffFile) -> bool:
    """Returns whether a file announces pages that it does not hold."""
    first, file = tiff.pages.first, tiff.filehandle
    num_announced = (tiff.imagej_metadata or {}).get("images", 1)
    if first.is_contiguous and num_announced > 1 and num_announced * first.nbytes > file.size:
        return True
    # Some programs leave the pointer to the next page unset in a file with only one picture.
    if file.size < 2 * sum(first.databytecounts):
        return False
    try:
        last = tiff.pages[len(tiff.pages) - 1]
    except (TiffFileError, IndexError):
        return True
    file.seek(tiff.pages.next_page_offset or 0)
    is_end_marked = file.read(tiff.tiff.offsetsize) == bytes(tiff.tiff.offsetsize)
    return not is_end_marked or last.dataoffsets[-1] + last.databytecounts[-1] > file.size


def _check_is_one_video(all_series: list[TiffPageSeries]) -> None:
    page = all_series[0].keyframe
    if page.imagewidth * page.imagelength > MAX_PIXELS:
        raise FramesTooLargeError
    if not (_decodes_to_rgb(page) or page.photometric in _ONE_SAMPLE_MODELS) or page.imagedepth > 1:
        raise UnreadableVideoError("its pages are not grey or RGB pictures; save it as one of those")
    if len(all_series) > 1 and all_series[0].kind == "ome":
        raise UnreadableVideoError(f"it holds {len(all_series)} recordings; save each as a stack of its own")
    for series in all_series:
        sizes = [str(size) for _, size in _list_outer_axes(series)]
        if len(sizes) > 1:
            raise UnreadableVideoError(
                f"it is a hyperstack of {' x '.join(sizes)} pictures, with several "
                "channels or slices at each time; save one of them, a projection or an RGB merge as a stack"
            )


def _decodes_to_rgb(page: TiffPage) -> bool:
    """Returns whether tifffile gives a page's pixels as RGB. Only its JPEG codec converts YCbCr."""
    if page.photometric == PHOTOMETRIC.YCBCR:
        is_interleaved = page.planarconfig == PLANARCONFIG.CONTIG and not page.extrasamples
        return page.compression == COMPRESSION.JPEG and is_interleaved
    return page.photometric == PHOTOMETRIC.RGB


def _list_page_readers(tiff: TiffFile, series: TiffPageSeries) -> list[Callable[[], NDArray[Any]] | None]:
    """Returns a function for each picture of a series, which reads its pixels, or None if it is missing."""
    if not series.is_truncated:
        readers = [None if page is None else page.asarray for page in series]
        # A recording that was stopped early lacks the last pages that its metadata announces.
        while readers and readers[-1] is None:
            readers.pop()
        return list(readers)

    # Above 4 GB, ImageJ describes only the first page, and the pixels of the others follow those of that one.
    first = series.keyframe
    dtype = np.dtype(series.dtype).newbyteorder(tiff.byteorder)

    def read_at(offset: int) -> NDArray[Any]:
        return tiff.filehandle.read_array(dtype, math.prod(first.shape), offset).reshape(first.shape)

    start = first.dataoffsets[0]
    end = min(start + series.nbytes, tiff.filehandle.size)
    return [partial(read_at, offset) for offset in range(start, end, first.nbytes)]


def _make_frame(pixels: NDArray[Any], page: TiffPage) -> av.VideoFrame:
    """Returns the pixels of a page as an upright frame, with their full depth."""
    is_colour = _decodes_to_rgb(page)
    if "S" in page.axes:
        samples = np.moveaxis(pixels, page.axes.index("S"), -1)
        pixels = samples[..., :3] if is_colour else samples[..., 0]
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        pixels, is_colour = (page.colormap.T[pixels.astype(np.intp)] >> 8).astype(np.uint8), True
    elif page.photometric == PHOTOMETRIC.MINISWHITE:
        pixels = -pixels if pixels.dtype.kind == "f" else ~pixels
    pixels = _turn_upright(pixels, page.tags.valueof("Orientation", 1))

    if pixels.dtype in (np.uint8, np.uint16):
        formats = ("rgb24", "rgb48le") if is_colour else ("gray", "gray16le")
        return av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format=formats[pixels.itemsize - 1])
    if is_colour:
        raise UnreadableVideoError(f"its colours are stored as {pixels.dtype}; save it with 8 or 16 bits")
    return av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels, np.float32), format="grayf32le")


def _turn_upright(pixels: NDArray[Any], orientation: int) -> NDArray[Any]:
    """Applies TIFF's orientation, from 1 to 8, to a picture (H, W) or (H, W, 3)."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels[::-1] if orientation in (3, 4, 7, 8) else pixels
