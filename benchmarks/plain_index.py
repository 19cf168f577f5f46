"""The loop that a user would write round SigLIP or CLIP: torchcodec, the model's processor, and float32.

It reads a JSON list of [path, start, end], where an end of null stands for the whole file. It writes the
vectors to a NumPy file, and prints the seconds that the work took once the model was loaded.
"""

import argparse
import json
import time
from pathlib import Path

import faiss
import numpy as np
import torch
from torch.nn.functional import normalize
from torchcodec.decoders import VideoDecoder
from transformers import AutoImageProcessor, AutoModel

FRAMES = 8
LONG_VIDEO_SECONDS = 30
SEGMENT_SECONDS = 10


def list_segments(seconds: float) -> list[tuple[float, float]]:
    """Cuts a long video as vcl does, so that both make the same number of vectors."""
    count = round(seconds / SEGMENT_SECONDS) if seconds > LONG_VIDEO_SECONDS else 1
    starts = [index * SEGMENT_SECONDS for index in range(count)]
    return list(zip(starts, [*starts[1:], seconds], strict=True))


@torch.inference_mode()
def main() -> None:
    """Builds the index."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("clips", type=Path)
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    model = AutoModel.from_pretrained(options.model, dtype=torch.float32).eval()
    processor = AutoImageProcessor.from_pretrained(options.model)

    began = time.perf_counter()
    vectors = []
    for path, start, end in json.loads(options.clips.read_text()):
        decoder = VideoDecoder(path)
        rate = decoder.metadata.average_fps
        for first, last in list_segments(len(decoder) / rate) if end is None else [(start, end)]:
            times = first + (np.arange(FRAMES) + 0.5) * (last - first) / FRAMES
            frames = decoder.get_frames_at((times * rate).astype(int).clip(max=len(decoder) - 1).tolist())
            features = model.get_image_features(**processor(images=frames.data, return_tensors="pt"))
            vectors.append(normalize(normalize(features.pooler_output).mean(dim=0), dim=0).numpy())
    index = faiss.IndexFlatIP(len(vectors[0]))
    index.add(np.stack(vectors))
    np.save(options.out, vectors)
    print(json.dumps({"seconds": time.perf_counter() - began, "vectors": index.ntotal}))


if __name__ == "__main__":
    main()
