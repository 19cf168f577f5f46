"""The `embed` verb, which computes the vectors of a prepared set for use elsewhere."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vclcli.data.build.footage import open_footage
from vclcli.inference.loading import open_model
from vclcli.inference.search.index import EmbeddingIndex
from vclcli.inference.search.knn import Vectors
from vclcli.support import distributed
from vclcli.support.files import StrPath, atomic_write
from vclcli.support.outputs import check_output_files, record_output, resolve_output_file
from vclcli.training.pretrained.hf_folder import remove_hf_prefix

EMBEDDINGS_FORMAT = 1


@dataclass(frozen=True, eq=False)
class Embeddings:
    """The vectors of a prepared set. There is one row for each video, or for each segment of a long one.

    Attributes:
        vectors: The float32 unit vectors, with shape (rows, dimensions).
        paths: The path of each row's video.
        starts: The start of each row in its video, in seconds.
        ends: The end of each row in its video, in seconds.
        labels: The class of each row's video, or an empty string.
        splits: The split of each row's video, such as `train`.
        out: The file that `embed` wrote, or None if it wrote none.
    """

    vectors: Vectors
    paths: list[str]
    starts: list[float]
    ends: list[float]
    labels: list[str]
    splits: list[str]
    out: Path | None

    def save(self, path: StrPath) -> None:
        """Writes every field but `out` to a NumPy `.npz` file.

        Args:
            path: The file to write. Any file that is there is replaced.
        """
        with atomic_write(Path(path)) as file:
            np.savez(
                file,
                format=EMBEDDINGS_FORMAT,
                vectors=self.vectors,
                paths=self.paths,
                starts=self.starts,
                ends=self.ends,
                labels=self.labels,
                splits=self.splits,
            )
        record_output(Path(path))


@dataclass(frozen=True)
class EmbedSummary:
    """What `vcl embed --json` prints. The vectors themselves are in the file.

    Attributes:
        out: The `.npz` file that was written.
        vectors: The number of vectors in it: one for each video, or for each segment of a long one.
        dimensions: The length of each vector.
    """

    out: Path
    vectors: int
    dimensions: int


@distributed.distributed_entrypoint
def embed(
    data: StrPath | None = None,
    checkpoint: StrPath | None = None,
    out: StrPath | None = None,
    *,
    weights: StrPath | None = None,
    settings: Mapping[str, object] | None = None,
    device: str = "auto",
    devices: int | None = None,
    overwrite: bool = False,
) -> Embeddings:
    """Computes a vector for each video of a set or a folder, or for each segment of a long one.

    The vectors are also kept in the model's search index, so a later call embeds only new and changed videos.

    Args:
        data: A prepared set, or a folder of videos. The default is the newest set in the workspace, or else
            the set that the model was trained on.
        checkpoint: A run or an export. The default is the newest run in the workspace.
        out: A NumPy `.npz` file to write the result to. By default none is written.
        weights: Pretrained weights to use as they are in place of `checkpoint`, named as for `load`.
        settings: Recipe keys for `weights`, such as `{"size": 224}`.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
        devices: The number of processes that share the work, one for each GPU. The default is one.
        overwrite: Whether `out` may replace a file that vcl did not write.

    Returns:
        The vectors, with the path, times, label and split of each.
    """
    path = resolve_output_file(out, ".npz")
    check_output_files([path], [weights and remove_hf_prefix(weights)], overwrite=overwrite)
    model = open_model(checkpoint, weights=weights, settings=settings, device=device)
    prepared = open_footage(data, model, model.training.data)
    index = EmbeddingIndex(model, prepared)
    rows = index.samples.video_indices.tolist()
    embeddings = Embeddings(
        vectors=index.vectors(),
        paths=[prepared.paths[row] for row in rows],
        starts=index.samples.starts.tolist(),
        ends=index.samples.ends.tolist(),
        labels=[prepared.labels[row] for row in rows],
        splits=[prepared.splits[row] for row in rows],
        out=path,
    )
    if path:
        embeddings.save(path)
    return embeddings
