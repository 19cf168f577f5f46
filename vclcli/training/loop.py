"""The training loop."""

import time
from contextlib import closing

import torch

from vclcli.data.prepared import Sample
from vclcli.support.report import log, progress
from vclcli.training.budget import Budget
from vclcli.training.checkpoint import Checkpoint
from vclcli.training.device import choose_precision
from vclcli.training.feed import training_batches
from vclcli.training.monitor import LOG_EVERY, Monitor
from vclcli.training.optimizers import build_optimizer, rate_factor
from vclcli.training.signals import deferred_signals

_WORK_PER_SAVE = 30  # a large model or a slow disk is saved less often, to cost no more than 1 part in this


def train(state: Checkpoint, samples: list[Sample], budget: Budget, device: torch.device) -> None:
    """Carry `state` on to the end of the budget, saving it on the way."""
    settings = state.recipe.run
    dtype = choose_precision(settings.precision, device)
    log.info("Training on %s in %s.", device, str(dtype).removeprefix("torch."))
    method = state.method(device).train()
    batches = training_batches(state.recipe, samples, method.sampler)
    optimizer = build_optimizer(settings.optimizer, method, settings.weight_decay)
    if state.optimizer:
        optimizer.load_state_dict(state.optimizer)
    monitor = Monitor(state.path.parent, state.step, state.loss)

    def save() -> float:
        """Returns when the next save is due."""
        began = time.monotonic()
        monitor.check(state.step)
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
        closing(batches.starting_at(state.step, device, dtype)) as stream,
        progress("Training", budget.fraction(state.step)) as show,
    ):
        for batch in stream:
            rate = settings.learning_rate * rate_factor(budget.fraction(state.step + 0.5), settings.warmup)
            for group in optimizer.param_groups:
                group["lr"] = rate
            with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
                result = method.step(batch)
            optimizer.zero_grad()
            result.loss.backward()
            optimizer.step()

            state.step += 1
            fraction = budget.fraction(state.step)
            state.finished = fraction >= 1
            monitor.add(result, batch.clips.shape[:2].numel())
            if state.step % LOG_EVERY == 0 or state.step == 1 or state.finished:
                monitor.log(state.step, budget.seconds, rate)
            show(fraction, f"step {state.step:,}, loss {monitor.loss:.3f}")
            stopping = state.finished or bool(signals)
            if stopping or time.monotonic() >= next_save:
                next_save = save()
            if stopping:
                break
        if not state.finished:
            log.warning("Stopped, and saved at step %d. Add --resume to the command to carry on.", state.step)
