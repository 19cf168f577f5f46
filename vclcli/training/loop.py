"""The training loop. Every process runs it, and the first alone keeps the clock, logs and saves."""

import time
from contextlib import closing

import torch

from vclcli.methods.base import Method
from vclcli.support import team
from vclcli.support.report import log, progress
from vclcli.training.budget import Budget
from vclcli.training.checkpoint import Checkpoint
from vclcli.training.feed import Feed
from vclcli.training.guard import Guard
from vclcli.training.health import Measures
from vclcli.training.monitor import LOG_EVERY, Monitor
from vclcli.training.optimizers import rate_factor
from vclcli.training.run_folder import RunWriter
from vclcli.training.signals import deferred_signals
from vclcli.training.step import Stepper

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
    settings, folder, leads = state.recipe.run, state.path.parent, team.rank() == 0
    stepper = Stepper(method, settings, device, batches.share)
    where = f"{team.size()} processes ({device.type})" if team.size() > 1 else device
    log.info("Training on %s in %s.", where, str(stepper.dtype).removeprefix("torch."))
    stepper.restore(state.optimizer)
    guard = Guard(folder, method)
    writer = RunWriter(state, budget.seconds) if leads else None
    monitor = Monitor(writer.metrics if writer else None, probe, method.watched(), state.loss)

    def save(last: bool) -> float:
        """Returns when the next save is due."""
        began = time.monotonic()
        monitor.add_losses(guard.check(state.step, last=last))
        if not (writer and guard.worth_saving()):  # the last sound checkpoint stays
            return began
        state.weights, state.optimizer = method.state_dict(), stepper.optimizer.state_dict()
        state.loss, state.clips_per_second = monitor.loss, monitor.clips_per_second
        state.seconds = budget.seconds
        writer.save()
        pause = max(settings.save_seconds, _WORK_PER_SAVE * (time.monotonic() - began))
        return time.monotonic() + (pause if settings.save_seconds else 0)

    def by_the_clock() -> list[float]:
        """The share of the run that is done, that in the middle of the next step, and whether to save."""
        own = budget.fraction(state.step), budget.fraction(state.step + 0.5), time.monotonic() >= next_save
        return team.greatest(*(value * leads for value in own))

    budget.start_schedule()
    next_save = time.monotonic() + settings.save_seconds
    done, middle, _ = by_the_clock()
    with (
        deferred_signals() as signals,
        torch.random.fork_rng([device] if device.type == "cuda" else []),
        closing(batches.starting_at(state.step, device, stepper.dtype)) as stream,
        progress("Training", done) as show,
    ):
        for batch in stream:
            rate = settings.learning_rate * rate_factor(middle, settings.warmup, settings.schedule)
            result = stepper.take(batch, state.step, done, rate)
            guard.admit(result.loss)

            state.step += 1
            done, middle, save_due = by_the_clock()
            state.finished = done >= 1
            monitor.count(batch.shape.numel())
            if state.step % LOG_EVERY == 0 or state.step == 1 or state.finished:
                monitor.add_losses(guard.check(state.step))
                row = {"step": state.step, "seconds": round(budget.seconds, 2), "learning_rate": rate}
                monitor.log(result, row, last=state.finished)
            show(done, monitor.describe(state.step))
            stopping = state.finished or any(team.greatest(len(signals)))
            if stopping or save_due:
                next_save = save(stopping)
            if stopping:
                break
        team.wait_for_all()  # torchrun ends the others once one has gone
        if not state.finished:
            resumable = " Add --resume to the command to carry on." * bool(state.data)
            log.warning("Stopped, and saved at step %d.%s", state.step, resumable)
    if not state.finished:  # the signal came to another process
        raise KeyboardInterrupt
