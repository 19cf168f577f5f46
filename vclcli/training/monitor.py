"""Watches a run: logs its metrics, words them for the progress line, and warns when the features collapse."""

import time
from numbers import Real
from pathlib import Path
from statistics import fmean

from torch import Tensor

from vclcli.methods.base import Method, StepResult
from vclcli.support.errors import VclError
from vclcli.support.reporting import log
from vclcli.training.health import EncoderMonitor, compute_feature_spread
from vclcli.training.metrics import BUILT_IN_METRICS, MetricsLogger, MetricsRow, read_latest_metrics

COLLAPSE_THRESHOLD = 0.03  # Features with a lower standard deviation count as collapsed.
PROGRESS_LEGEND = "A feature std near 0 means collapse. Effective rank counts the dimensions used."

_COLLAPSED_ROWS_TO_WARN = 5
# The encoder's health is measured at most this often, and for at most 1% of the time.
_MIN_SECONDS_BETWEEN_PROBES = 10
_SECONDS_PER_PROBE_SECOND = 100
_HEALTH_FORMATS = {
    "feature_spread": "feature std {:.2f}",
    "effective_rank": "effective rank {:.0f}",
    "neighbour_score": "kNN accuracy {:.0f}%",
}


def is_collapsed(row: MetricsRow) -> bool:
    """Checks whether the features or the projections in a row of metrics have collapsed."""
    return min(row.get("feature_spread", 1), row.get("projection_spread", 1)) < COLLAPSE_THRESHOLD


def has_collapsed(run: Path, step: int) -> bool:
    """Checks whether the run in this folder had collapsed at `step`, according to its log."""
    return is_collapsed(read_latest_metrics(run, step))


class TrainingMonitor:
    """Gathers what the steps report, and turns it into rows of the log.

    Args:
        logger: Where the rows go. It is None on every rank but the first.
        probe: Measures the encoder's health.
        method: The method that is being trained.
        loss: The loss to show until a step has reported one, as after resuming.

    Attributes:
        loss: The mean loss since the last row of the log.
    """

    def __init__(
        self, logger: MetricsLogger | None, probe: EncoderMonitor, method: Method, loss: float
    ) -> None:
        self.loss = loss
        self._logger = logger
        self._probe = probe
        self._encoder = method.monitored_encoder()
        self._measures_health = method.trains_encoder
        self._method_name = type(method).__name__
        self._losses: list[float] = []
        self._method_metrics: dict[str, Tensor | float] = {}
        self._latest: MetricsRow = {}
        self._start_time = time.monotonic()
        self._next_probe_time = self._start_time + _MIN_SECONDS_BETWEEN_PROBES
        self._num_clips = 0
        self._collapsed_rows = 0
        self._has_warned = False

    @property
    def clips_per_second(self) -> float:
        """The throughput since this monitor was made."""
        return self._num_clips / (time.monotonic() - self._start_time)

    def record_step(self, result: StepResult, num_clips: int) -> None:
        """Counts a step's clips, and keeps the latest value of each of the method's metrics, unread."""
        self._num_clips += num_clips
        for name, value in result.metrics.items():
            self._check_method_metric(name, value)
            self._method_metrics[name] = value.detach() if isinstance(value, Tensor) else value

    def add_losses(self, losses: list[float]) -> None:
        """Adds the losses of some steps to the mean in `loss`."""
        self._losses += losses
        if self._losses:
            self.loss = fmean(self._losses)

    def format_status(self, step: int) -> str:
        """Returns the text of the progress bar: a line for the loss, and one for the encoder's health."""
        health = [
            text.format(self._latest[key]) for key, text in _HEALTH_FORMATS.items() if key in self._latest
        ]
        return f"step {step:,}, loss {self.loss:.3f}\n{', '.join(health)}"

    def log(self, result: StepResult, loop_metrics: MetricsRow, *, is_final: bool) -> None:
        """Writes a row of the log. This reads tensors, so it waits for the device.

        Args:
            result: The latest step's result.
            loop_metrics: The values that only the loop knows, such as the step and the learning rate.
            is_final: Whether this is the run's last row, for which the encoder's health is always measured.
        """
        row = dict(loop_metrics)
        if self._losses:
            row["loss"] = self.loss
            self._losses.clear()
        if self._logger is None:
            return
        row["feature_spread"] = round(compute_feature_spread(result.features), 4)
        if result.projected is not None:
            row["projection_spread"] = round(compute_feature_spread(result.projected), 4)
        row["clips_per_second"] = round(self.clips_per_second, 1)
        row |= {name: float(value) for name, value in self._method_metrics.items()}
        self._method_metrics.clear()
        if self._measures_health and (is_final or time.monotonic() >= self._next_probe_time):
            row |= self._measure_health()
        self._logger.append(row)
        self._latest |= row
        self._warn_if_collapsed(row, is_final=is_final)

    def _check_method_metric(self, name: str, value: object) -> None:
        if not isinstance(name, str) or name in BUILT_IN_METRICS:
            raise VclError(
                f"{self._method_name}.step(): a metric cannot be named {name!r}. Give a string other than "
                f"those that the training loop logs: {', '.join(BUILT_IN_METRICS)}."
            )
        is_scalar = value.numel() == 1 if isinstance(value, Tensor) else isinstance(value, Real)
        if not is_scalar:
            raise VclError(
                f"{self._method_name}.step(): the metric '{name}' is not a scalar. Give a float or a tensor "
                "of one element, such as a mean."
            )

    def _measure_health(self) -> MetricsRow:
        start_time = time.monotonic()
        health = self._probe.measure(self._encoder)
        duration = time.monotonic() - start_time
        interval = max(_MIN_SECONDS_BETWEEN_PROBES, _SECONDS_PER_PROBE_SECOND * duration)
        self._next_probe_time = start_time + interval
        return health

    def _warn_if_collapsed(self, row: MetricsRow, *, is_final: bool) -> None:
        if not is_collapsed(row):
            self._collapsed_rows = 0
            return
        self._collapsed_rows += 1
        if not self._has_warned and (is_final or self._collapsed_rows >= _COLLAPSED_ROWS_TO_WARN):
            self._has_warned = True
            log.warning(
                "The features have collapsed at step %d: all clips give nearly the same vector. Lower "
                "learning_rate, or use a loss with negatives. Without negatives, a predictor is needed.",
                row["step"],
            )
