"""Shows the transparent parts of a still picture as white, as a browser does."""

import av


def flatten_on_white(frame: av.VideoFrame) -> av.VideoFrame:
    """Returns an opaque frame as it is. Dropping the alpha of any other would show colours that it hides."""
    if not frame.format.has_palette and not any(each.is_alpha for each in frame.format.components):
        return frame
    pixels = frame.to_ndarray(format="rgba", threads=1)
    if pixels[..., 3].min() == 255:
        return frame
    colours, alpha = pixels[..., :3].astype("uint16"), pixels[..., 3:]
    flattened = 255 - ((255 - colours) * alpha + 127) // 255
    return av.VideoFrame.from_ndarray(flattened.astype("uint8"), format="rgb24")
