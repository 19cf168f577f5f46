"""Measures how far the vectors of an exported model in ONNX Runtime lie from those of `vcl embed`.

It covers every backbone, pooling and view that can be exported, on real videos.
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
from measure import benchmark_folder, build_parser, check_at_most

import vclcli
from vclcli.core.backbones import BACKBONES, list_backbones
from vclcli.core.backbones.pooling import POOLINGS
from vclcli.core.views import VIEWS

SMALL_CLIPS = {"frames": 8, "batch_size": 2, "test_clips": 3}
VIDEO_STRIDE = 7  # This takes 3 of the 20 videos.


def list_overrides() -> list[str]:
    """Returns one `KEY=VALUE` for each part. The backbones' runs cover the recipe's own pooling and view."""
    overrides = [f"backbone={name}" for name in BACKBONES if name not in list_backbones("transformers")]
    overrides += [f"pooling={name}" for name in POOLINGS if name != "mean"]
    for name, view in VIEWS.items():
        if name != "difference" and not view.reads_flow:
            overrides.append(f"view={name}")
    return overrides


def measure_cosine_distance(override: str, data: Path, folder: Path) -> float:
    """Trains and exports a run, and returns the largest cosine distance between a video's two vectors."""
    key, value = override.split("=")
    settings: dict[str, object] = {**SMALL_CLIPS, key: value}
    if value == "image_motion":
        settings["weights"] = "resnet18.a1_in1k"
    run = folder / "run"
    vclcli.pretrain("cvrl", data, run, settings=settings, steps=2, overwrite=True)
    session = onnxruntime.InferenceSession(vclcli.export(run, folder / "model.onnx", overwrite=True).onnx)
    model = vclcli.load(run)
    embeddings = vclcli.embed(data, run)

    distances = []
    for path, vector in zip(embeddings.paths, embeddings.vectors, strict=True):
        clip_vectors = session.run(None, {"frames": model.clips(path)})[0]
        onnx_vector = clip_vectors.mean(axis=0)
        distances.append(1 - onnx_vector @ vector / np.linalg.norm(onnx_vector))
    return float(np.max(distances))


def main() -> bool:
    """Runs the benchmark, and returns whether it met its targets."""
    parser = build_parser(__doc__)
    parser.add_argument(
        "--parts",
        nargs="+",
        default=list_overrides(),
        metavar="KEY=VALUE",
        help="Export one run with each of these recipe keys. The default is every part.",
    )
    options = parser.parse_args()
    met = []
    with benchmark_folder() as folder:
        videos = sorted((options.data / "ucf-original").rglob("*.avi"))[::VIDEO_STRIDE]
        data = vclcli.prepare(videos, folder / "data", labels=False).data
        for override in options.parts:
            distance = measure_cosine_distance(override, data, folder)
            met.append(check_at_most(f"{override}: 1 - cosine, in millionths", 1e6 * distance, 1000))
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
