"""Distils SigLIP 2 on ucf10's training videos, and compares the student's scores and speed with its own."""

import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
from measure import benchmark_folder, build_parser, check_at_least, use_workspace
from transfer import BEST_FROZEN, load_frozen, train
from transfer_protocol import TransferSet
from ucf10 import add_validation_argument

import vclcli
from vclcli.data.store.samples import Sample, Samples
from vclcli.inference.embedder import read_eval_clips
from vclcli.inference.search.knn import Vectors, l2_normalize
from vclcli.support.machine import available_cpu_count

TEACHER = BEST_FROZEN["ucf10"][0]
TIMED_SAMPLES = 32
MIN_RECALL_KEPT = 0.95
MIN_ZERO_SHOT_KEPT = 0.9
MIN_SPEED_RATIO = 20


def build_onnx_embedder(model: vclcli.VideoModel, path: Path) -> Callable[[Samples], Vectors]:
    """Returns a function that reads each sample's clips as vcl does, and gives them to ONNX Runtime."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # So small a network gains little from more. Each core takes a sample.
    session = onnxruntime.InferenceSession(path, options)

    def embed_one(sample: Sample) -> Vectors:
        clips = read_eval_clips(model.embedder.eval_clips, [sample], model.settings.test_clips)
        return session.run(None, {"frames": clips})[0].sum(axis=0)

    def embed(samples: Samples) -> Vectors:
        with ThreadPoolExecutor(available_cpu_count()) as pool:
            return l2_normalize(np.stack(list(pool.map(embed_one, samples))))

    return embed


def measure_rate(embed: Callable[[Samples], Vectors], samples: Samples) -> float:
    """Returns the samples a second, from the prepared set to vectors, once the model has been used."""
    embed(samples[:2])
    began = time.perf_counter()
    embed(samples)
    return len(samples) / (time.perf_counter() - began)


def main() -> bool:
    """Runs the benchmark, and returns whether it met its targets."""
    parser = build_parser(__doc__)
    parser.add_argument("--minutes", type=float, help="Train for this long, and not for the recipe's steps.")
    parser.add_argument("--work", type=Path, help="Keep the prepared sets, runs and vectors in this folder.")
    parser.add_argument("--student", type=Path, help="Score this run or export, and train none.")
    add_validation_argument(parser)
    options = parser.parse_args()
    with benchmark_folder() as temporary:
        folder = (options.work or temporary).absolute()
        use_workspace(folder / "workspace")
        ucf10 = TransferSet(options.data, "ucf10", folder, validation=options.validation)
        run = options.student or train(ucf10, folder / "student", "distill", TEACHER, options.minutes)
        student, teacher, samples = vclcli.load(run), vclcli.load(weights=TEACHER), ucf10.list_samples()
        onnx_path = vclcli.export(run, folder / "student.onnx", overwrite=True).onnx
        assert onnx_path is not None
        embed_by_onnx = build_onnx_embedder(student, onnx_path)
        teacher_vectors = l2_normalize(ucf10.embed(load_frozen("ucf10"))[:, : teacher.dimensions])
        rows = {
            "Teacher": (teacher_vectors, teacher.embed_samples),
            "Student": (ucf10.embed(student), student.embed_samples),
            "Student as ONNX": (embed_by_onnx(samples), embed_by_onnx),
        }
        print("| Model | R@1 | Zero-shot top-1 | Samples a second |")
        figures = {}
        for name, (vectors, embed) in rows.items():
            recall = ucf10.score_recall(vectors)
            zero_shot = ucf10.score_zero_shot(student, vectors[ucf10.is_query])
            rate = measure_rate(embed, samples[:: len(samples) // TIMED_SAMPLES][:TIMED_SAMPLES])
            print(f"| {name} | {recall} | {zero_shot} | {rate:.1f} |", flush=True)
            figures[name] = np.array([recall.value, zero_shot.value, rate])

    teacher_figures = figures.pop("Teacher")
    targets = {"R@1": MIN_RECALL_KEPT, "zero-shot top-1": MIN_ZERO_SHOT_KEPT, "speed": MIN_SPEED_RATIO}
    met = [
        check_at_least(f"{name}, {title} over the teacher's", ratio, target)
        for name, own in figures.items()
        for (title, target), ratio in zip(targets.items(), own / teacher_figures, strict=True)
    ]
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
