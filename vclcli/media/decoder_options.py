"""Sets up FFmpeg's decoder for a source."""

import math

import av

from vclcli.media.normalize import is_much_larger
from vclcli.media.streams import MAX_PIXELS

# Deblocking changes only a few pixels at the edges of blocks, which scaling down averages away. But the error
# builds up from frame to frame. After scaling, the PSNR is 48 dB at the end of a GOP of 60 frames, and 40 dB
# at the end of one of 250.
_MAX_SHORT_GOP_FRAMES = 64
# In a longer GOP, only frames that few others refer to go without. Some HEVC encoders code every predicted
# frame as a B-frame.
_RARELY_REFERENCED = {"h264": "bidir", "hevc": "noref"}


def configure_decoder(
    decoder: av.VideoCodecContext, short_side: int | None, gop_frames: float = math.inf
) -> None:
    """Sets the options of a decoder that has not been opened yet.

    Args:
        decoder: The decoder, which knows the size of its frames.
        short_side: The short side to which the frames will be scaled. With None, they are decoded exactly.
        gop_frames: The largest number of frames from one keyframe to the next, if that is known.
    """
    decoder.thread_count = 1  # Frame threading hides errors, and makes damage decode unpredictably.
    decoder.options = {"max_pixels": str(MAX_PIXELS)}
    codec = decoder.codec.canonical_name
    if (
        codec in _RARELY_REFERENCED
        and short_side
        and is_much_larger((decoder.width, decoder.height), short_side)
    ):
        is_short = gop_frames <= _MAX_SHORT_GOP_FRAMES
        decoder.options["skip_loop_filter"] = "nokey" if is_short else _RARELY_REFERENCED[codec]


def copy_decoder(template: av.VideoCodecContext) -> av.VideoCodecContext:
    """Returns a new decoder with what the container told a stream's own."""
    decoder = av.VideoCodecContext.create(template.name, "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.extradata, decoder.reorder_depth = template.extradata, template.reorder_depth
    decoder.width, decoder.height = template.width, template.height
    decoder.colorspace, decoder.color_range = template.colorspace, template.color_range
    decoder.color_trc, decoder.color_primaries = template.color_trc, template.color_primaries
    return decoder
