"""The training loop."""

import time
from contextlib import closing

import numpy as np
import torch

from vclcli.methods.base import Method
from vclcli.support.report import log, progress
from vclcli.training.budget import Budget
from vclcli.training.checkpoint import Checkpoint
from vclcli.training.device import choose_precision
from vclcli.training.feed import Feed
from vclcli.training.guard import Guard
from vclcli.training.health import Measures
from vclcli.training.metrics import MetricsLog
from vclcli.training.monitor import LOG_EVERY, Monitor
from vclcli.training.optimizers import build_optimizer, rate_factor
from vclcli.training.signals import deferred_signals

_WORK_PER_SAVE = 30  # a large model or a slow disk is saved less often, to cost no more than 1 part in this


def train(
    state: Checkpoint,
    method: Method,
    batches: Feed,
    probe: Measures,
    budget: Budget,
    device: torch.device,
) -> None:
    """Carry `state` on to the end of the budget, saving it on the way."""
    settings, folder = state.recipe.run, state.path.parent
    dtype = choose_precision(settings.precision, device)
    log.info("Training on %s in %s.", device, str(dtype).removeprefix("torch."))
    method.train()
    optimizer = build_optimizer(settings.optimizer, method, settings.weight_decay)
    if state.optimizer:
        optimizer.load_state_dict(state.optimizer)
    guard = Guard(folder, method)
    metrics = MetricsLog(folder, state.step, budget.seconds)
    monitor = Monitor(metrics, probe, method.encoder, state.loss)

    def save() -> float:
        """Returns when the next save is due."""
        began = time.monotonic()
        monitor.add_losses(guard.check(state.step, last=state.finished or bool(signals)))
        if not guard.worth_saving():  # the last sound checkpoint stays
            return began
        state.weights, state.optimizer = method.state_dict(), optimizer.state_dict()
        state.loss, state.clips_per_second = monitor.loss, monitor.clips_per_second
        state.seconds = budget.seconds
        state.save()
        pause = max(settings.save_seconds, _WORK_PER_SAVE * (time.monotonic() - began))
        return time.monotonic() + (pause if settings.save_seconds else 0)

    budget.start_schedule()
    next_save = time.monotonic() + settings.save_seconds
    with (
        deferred_signals() as signals,
        torch.random.fork_rng([device] if device.type == "cuda" else []),
        closing(batches.starting_at(state.step, device, dtype)) as stream,
        progress("Training", budget.fraction(state.step)) as show,
    ):
        for batch in stream:
            factor = rate_factor(budget.fraction(state.step + 0.5), settings.warmup, settings.schedule)
            for group in optimizer.param_groups:
                group["lr"] = rate = settings.learning_rate * factor
            method.run.step, method.run.progress = state.step, budget.fraction(state.step)
            _seed_step(settings.seed, state.step, device)
            with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
                result = method(batch)
            optimizer.zero_grad()
            result.loss.backward()
            guard.admit(result.loss)
            optimizer.step()

            state.step += 1
            fraction = budget.fraction(state.step)
            state.finished = fraction >= 1
            monitor.count(batch.clips.shape[:2].numel())
            if state.step % LOG_EVERY == 0 or state.step == 1 or state.finished:
                monitor.add_losses(guard.check(state.step))
                row = {"step": state.step, "seconds": round(budget.seconds, 2), "learning_rate": rate}
                monitor.log(result, row, last=state.finished)
            show(fraction, monitor.describe(state.step))
            stopping = state.finished or bool(signals)
            if stopping or time.monotonic() >= next_save:
                next_save = save()
            if stopping:
                break
        if not state.finished:
            resumable = " Add --resume to the command to carry on." * bool(state.data)
            log.warning("Stopped, and saved at step %d.%s", state.step, resumable)


def _seed_step(seed: int, step: int, device: torch.device) -> None:
    """A step's chance depends on nothing before it, so there is no random state to save."""
    value = int(np.random.SeedSequence([seed, 3, step]).generate_state(1)[0])
    torch.default_generator.manual_seed(value)
    if device.type == "cuda":
        torch.cuda.manual_seed_all(value)
    elif device.type == "mps":
        torch.mps.manual_seed(value)
