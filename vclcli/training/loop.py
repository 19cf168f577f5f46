"""The one training loop. Every rank runs it, and rank 0 alone keeps the clock, logs and saves."""

import time
from contextlib import closing

import torch

from vclcli.data.loading.batches import Batch
from vclcli.methods.base import Method, StepResult
from vclcli.support import distributed
from vclcli.support.errors import VclError
from vclcli.support.reporting import log, progress_bar
from vclcli.support.thread_count import adaptive_thread_count
from vclcli.training.batches import BatchSource
from vclcli.training.budget import TrainingBudget
from vclcli.training.checkpoint import Checkpoint
from vclcli.training.device import translate_compile_errors
from vclcli.training.health import EncoderMonitor
from vclcli.training.monitor import PROGRESS_LEGEND, TrainingMonitor
from vclcli.training.nan_guard import NanGuard
from vclcli.training.run_folder import RunWriter
from vclcli.training.signals import defer_signals
from vclcli.training.step import StepRunner

LOG_EVERY_N_STEPS = 10
# A large model or a slow disk is saved less often, so that saving takes at most 1% of the time.
_SECONDS_PER_SAVE_SECOND = 100


def train(
    state: Checkpoint,
    method: Method,
    batches: BatchSource,
    probe: EncoderMonitor,
    budget: TrainingBudget,
    device: torch.device,
) -> None:
    """Trains until the budget is used up, and saves `state` on the way and at the end.

    On Ctrl-C or SIGTERM, the current step is finished and saved before the signal takes effect.

    Args:
        state: The run. It is updated in place.
        method: The method, on `device` and with the run's weights.
        batches: Gives the batch of each step.
        probe: Measures the encoder's health for the log.
        budget: Says how much of the run is done.
        device: The device to train on.
    """
    _TrainingLoop(state, method, batches, probe, budget, device).run()


class _TrainingLoop:
    """Holds what one call of `train` needs from step to step."""

    def __init__(
        self,
        state: Checkpoint,
        method: Method,
        batches: BatchSource,
        probe: EncoderMonitor,
        budget: TrainingBudget,
        device: torch.device,
    ) -> None:
        self._state = state
        self._settings = state.recipe.run
        self._method = method
        self._batches = batches
        self._budget = budget
        self._device = device
        self._is_rank_zero = distributed.active_rank() == 0

        self._step_runner = StepRunner(method, self._settings, device, batches.shard)
        self._restore_optimizer()
        self._nan_guard = NanGuard(state.path.parent, method, batches.shard)
        self._writer = RunWriter(state, budget.elapsed_seconds) if self._is_rank_zero else None
        logger = self._writer.metrics if self._writer else None
        self._monitor = TrainingMonitor(logger, probe, method, state.loss)

        self._next_save_time = time.monotonic() + self._settings.save_seconds
        # `_read_clock` keeps these three up to date, and equal on all ranks.
        self._progress = 0.0
        self._midstep_progress = 0.0
        self._is_save_due = False

    def run(self) -> None:
        state = self._state
        self._announce()
        self._budget.start_schedule()
        self._read_clock()
        # torch would compile the networks again for each number of threads.
        may_change_threads = self._device.type == "cpu" and not self._settings.compile
        with (
            translate_compile_errors(),
            defer_signals() as signals,
            torch.random.fork_rng([self._device] if self._device.type == "cuda" else []),
            closing(self._batches.iter_from(state.step, self._device, self._step_runner.dtype)) as stream,
            progress_bar("Training", self._progress) as show_progress,
            adaptive_thread_count(enabled=may_change_threads) as adapt_thread_count,
        ):
            for batch in stream:
                self._take_step(batch)
                adapt_thread_count()
                show_progress(self._progress, self._monitor.format_status(state.step))
                # A signal to any rank stops all of them after the same step.
                if state.finished or any(distributed.all_reduce_max(len(signals))):
                    self._save(is_final=True)
                    break
                if self._is_save_due:
                    self._save(is_final=False)
            distributed.barrier()  # torchrun kills all ranks once one has left, so they wait for the save.
            if not state.finished:
                log.warning(
                    "Stopped, and saved at step %d. Add --resume to the command to carry on.", state.step
                )
        if not state.finished:  # The signal came to another rank.
            raise KeyboardInterrupt

    def _restore_optimizer(self) -> None:
        try:
            self._step_runner.load_optimizer_state(self._state.optimizer)
        except ValueError as error:
            raise VclError(
                f"{self._state.path}: its optimiser has other parameter groups than the method "
                f"{self._settings.method} gives. Install the version of the method that began the run, or "
                "start a new run without --resume."
            ) from error

    def _announce(self) -> None:
        world_size = distributed.active_world_size()
        where = f"{world_size} processes ({self._device.type})" if world_size > 1 else str(self._device)
        log.info("Training on %s in %s.", where, str(self._step_runner.dtype).removeprefix("torch."))
        if self._method.trains_encoder:
            log.info(PROGRESS_LEGEND)

    def _read_clock(self) -> None:
        """Takes the progress, and whether a save is due, from the clock of rank 0."""
        values = [0.0, 0.0, 0.0]
        if self._is_rank_zero:
            values = [
                self._budget.progress_at(self._state.step),
                self._budget.progress_at(self._state.step + 0.5),
                float(time.monotonic() >= self._next_save_time),
            ]
        self._progress, self._midstep_progress, is_save_due = distributed.all_reduce_max(*values)
        self._is_save_due = bool(is_save_due)

    def _take_step(self, batch: Batch) -> None:
        state = self._state
        # The schedule is read at the middle of the step, so that neither the first nor the last rate is 0.
        position = self._method.compute_schedule_position(self._midstep_progress)
        learning_rate = self._settings.compute_learning_rate(position)
        result = self._step_runner.train_step(batch, state.step, self._progress, learning_rate)
        self._nan_guard.record_loss(result.loss)
        self._monitor.record_step(result, batch.shape.numel())

        state.step += 1
        self._read_clock()
        state.finished = self._progress >= 1
        if state.step % LOG_EVERY_N_STEPS == 0 or state.step == 1 or state.finished:
            self._log(result, learning_rate)

    def _log(self, result: StepResult, learning_rate: float) -> None:
        self._monitor.add_losses(self._nan_guard.check(self._state.step))
        row = {
            "step": self._state.step,
            "seconds": round(self._budget.elapsed_seconds, 2),
            "learning_rate": learning_rate,
        }
        if self._step_runner.grad_norm is not None:
            row["grad_norm"] = float(self._step_runner.grad_norm)
        self._monitor.log(result, row, is_final=self._state.finished)

    def _save(self, *, is_final: bool) -> None:
        state = self._state
        start_time = time.monotonic()
        self._monitor.add_losses(self._nan_guard.check(state.step, is_final=is_final))
        # While the loss or the weights are NaN, the last good checkpoint stays and the save remains due.
        if self._writer is None or not self._nan_guard.is_safe_to_save():
            return
        state.weights = self._method.state_dict()
        state.optimizer = self._step_runner.optimizer.state_dict()
        state.loss = self._monitor.loss
        state.clips_per_second = self._monitor.clips_per_second
        state.seconds = self._budget.elapsed_seconds
        self._writer.save()
        if self._settings.save_seconds:  # With 0, a save remains due after every step.
            now = time.monotonic()
            interval = max(self._settings.save_seconds, _SECONDS_PER_SAVE_SECOND * (now - start_time))
            self._next_save_time = now + interval
