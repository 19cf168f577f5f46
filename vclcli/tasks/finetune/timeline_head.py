"""Fits the timeline head of a run to the labelled stretches of its training recordings."""

import numpy as np

from vclcli.data.loading.sampling import IntArray
from vclcli.data.store.prepared import PreparedData
from vclcli.inference.model import VideoModel
from vclcli.inference.sources import convert_checkpoint
from vclcli.inference.timelines.activity import Look
from vclcli.inference.timelines.fitting import SPEED_OF_LOOK, LabelledTake, fit_head
from vclcli.inference.timelines.masks import Floats
from vclcli.inference.timelines.steps import CONTEXT_SECONDS, Steps, describe_steps, describe_takes
from vclcli.methods.timeline import TimelineHead
from vclcli.support.reporting import log
from vclcli.tasks.finetune.linear_probe import freeze_classifier
from vclcli.tasks.finetune.stretches import join_with_context
from vclcli.training.checkpoint import Checkpoint
from vclcli.training.device import choose_device
from vclcli.training.plans.prepared import TrainingSet

_MARGIN_SECONDS = 1.5 * CONTEXT_SECONDS  # A step that is played faster sees further.


def fit_timeline_head(state: Checkpoint, labelled: TrainingSet, data: PreparedData) -> None:
    """Puts the fitted head into the run's weights, without saving them. `labelled` comes from `data`."""
    device = choose_device(state.recipe.run.device)
    freeze_classifier(state, labelled, device)
    model = VideoModel(convert_checkpoint(state), device)
    samples = labelled.samples
    takes, take_of_sample = join_with_context(data, samples, _MARGIN_SECONDS)
    steps = describe_steps(model, takes, embeds=True)
    centres = [(own.starts + own.ends) / 2 for own in steps]
    activity: dict[Look, list[Floats]] = {"as filmed": [own.activity for own in steps]}
    activity |= {look: describe_takes(takes, centres, look) for look in SPEED_OF_LOOK if look not in activity}
    looks = [{look: each[take] for look, each in activity.items()} for take in range(len(takes))]

    labels = [np.full(len(own.starts), -1) for own in steps]
    row_seconds = (data.manifest["end"] - data.manifest["start"]).to_numpy()[samples.video_indices]
    for index in np.argsort(-row_seconds, kind="stable").tolist():  # Of two labels, the shorter one counts.
        take = take_of_sample[index]
        covered = _find_steps(steps[take], samples.starts[index], samples.ends[index])
        labels[take][covered] = labelled.labels[index]

    head = TimelineHead(model.encoder.width, len(labelled.classes))
    files = data.file_numbers[takes.video_indices].tolist()
    choice = fit_head(head, list(map(LabelledTake, steps, looks, labels, files)))
    state.weights |= head.state_dict(prefix="timeline.")
    if choice.f1 is None:
        log.info("There are too few labels to try settings on. The timeline reads the %s.", choice.features)
    else:
        log.info(
            "The timeline reads the %s. On held-out training time, its mean F1 is %.0f%%.",
            choice.features,
            100 * choice.f1,
        )


def _find_steps(steps: Steps, start: float, end: float) -> IntArray:
    """Returns the steps whose centres lie in a stretch, or else the one that holds the stretch's centre."""
    first, stop = steps.ends[:-1].searchsorted([start, end])
    near = np.arange(first, stop + 1)
    centres = (steps.starts[near] + steps.ends[near]) / 2
    inside: IntArray = near[(start <= centres) & (centres < end)]
    return inside if len(inside) > 0 else steps.ends[:-1].searchsorted([(start + end) / 2])
