"""Watches a run: the metrics log, and the check that the loss is still a number."""

import json
import math
import time
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from vclcli.methods.base import StepResult
from vclcli.support.errors import VclError, explain_os_error
from vclcli.support.files import write_text

METRICS = "metrics.jsonl"
LOG_EVERY = 10


def feature_spread(features: Tensor) -> float:
    """Of `features` (N, D): near 1 when their directions are spread evenly, and 0 when all are the same."""
    directions = functional.normalize(features.detach().float(), dim=1)
    return float(directions.std(dim=0).mean()) * math.sqrt(features.shape[1])


class Monitor:
    """Losses stay on the device until they are needed, so that a step does not wait for the GPU."""

    def __init__(self, folder: Path, step: int, loss: float) -> None:
        self.path = folder / METRICS
        self.loss = loss
        self._losses: list[Tensor] = []
        self._began = time.monotonic()
        self._clips = 0
        # A killed run has logged steps that its checkpoint lacks, and perhaps half a line.
        lines = (
            self.path.read_text("utf-8", "replace").splitlines(keepends=True) if self.path.exists() else []
        )
        write_text(self.path, "".join(line for line in lines if _step_of(line) <= step))

    @property
    def clips_per_second(self) -> float:
        return self._clips / (time.monotonic() - self._began)

    def add(self, result: StepResult, clips: int) -> None:
        self._losses.append(result.loss.detach())
        self._features = result.features.detach()
        self._clips += clips

    def check(self, step: int) -> None:
        """Bring `loss` up to date: the mean since the last line of the log."""
        if self._losses:
            self.loss = float(torch.stack(self._losses).mean())
        if not math.isfinite(self.loss):
            raise VclError(
                f"{self.path.parent}: the loss is no longer a number at step {step:,}. Start again with a "
                "lower learning_rate or a higher temperature."
            )

    def log(self, step: int, seconds: float, learning_rate: float) -> None:
        self.check(step)
        self._losses.clear()
        row = {
            "step": step,
            "seconds": round(seconds, 2),
            "loss": self.loss,
            "learning_rate": learning_rate,
            "feature_spread": round(feature_spread(self._features), 4),
            "clips_per_second": round(self.clips_per_second, 1),
        }
        try:
            with self.path.open("a", encoding="utf-8") as file:
                file.write(json.dumps(row) + "\n")
        except OSError as error:
            raise explain_os_error(error, self.path) from error


def _step_of(line: str) -> float:
    try:
        return float(json.loads(line)["step"]) if line.endswith("\n") else math.inf
    except (ValueError, KeyError, TypeError):
        return math.inf
