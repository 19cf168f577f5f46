"""A run, ready to turn samples into vectors."""

from collections.abc import Sequence

from vclcli.data.prepared import Sample
from vclcli.support.files import StrPath
from vclcli.support.report import log
from vclcli.tasks.inputs import find_run
from vclcli.tasks.retrieval.embedder import Embedder
from vclcli.tasks.retrieval.neighbours import Vectors
from vclcli.training.checkpoint import Checkpoint
from vclcli.training.device import choose_device


class Model:
    def __init__(self, checkpoint: StrPath | None, device: str) -> None:
        self.device = choose_device(device)
        self.checkpoint = Checkpoint.load(find_run(checkpoint))
        self.settings = self.checkpoint.recipe.run
        self.encoder = self.checkpoint.encoder(self.device)
        self.embedder = Embedder(self.settings, self.device)
        if not self.checkpoint.finished:
            log.warning(
                "%s has not finished: it is at step %d.", self.checkpoint.path.parent, self.checkpoint.step
            )

    @property
    def gpu(self) -> int | None:
        return (self.device.index or 0) if self.device.type == "cuda" else None

    def vectors(self, samples: Sequence[Sample]) -> Vectors:
        """A unit vector for each sample (N, D)."""
        return self.embedder.embed([(self.checkpoint.path, self.encoder)], samples)[0]
