"""The verb `pretrain`: trains an encoder on the training split of a prepared set, without labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from vclcli.support import distributed
from vclcli.support.files import StrPath
from vclcli.training.recipes.files import DEFAULT_RECIPE, find_recipe, merge_overrides

if TYPE_CHECKING:
    from vclcli.training.checkpoint import Checkpoint


@dataclass(frozen=True)
class PretrainResult:
    """A finished pretraining run.

    Attributes:
        run: The run's folder. Other commands take it as `--checkpoint`.
        checkpoint: The checkpoint file in that folder.
        recipe: The name of the run's recipe.
        steps: The number of optimiser steps, including any before the run was resumed.
        loss: The mean training loss over the last steps, of which there are at most ten.
        clips_per_second: The training throughput since the run was started or last resumed, in clips per
            second over all processes.
        seconds: The time that the run has taken, in seconds, including loading and any time before it was
            resumed.
    """

    run: Path
    checkpoint: Path
    recipe: str
    steps: int
    loss: float
    clips_per_second: float
    seconds: float

    @classmethod
    def of(cls, state: "Checkpoint") -> Self:
        """Summarises a run's final state."""
        return cls(
            run=state.path.parent,
            checkpoint=state.path,
            recipe=state.recipe.name,
            steps=state.step,
            loss=round(state.loss, 4),
            clips_per_second=round(state.clips_per_second, 1),
            seconds=round(state.seconds, 1),
        )


@distributed.distributed_entrypoint
def pretrain(
    recipe: StrPath | None = None,
    data: StrPath | None = None,
    out: StrPath | None = None,
    *,
    weights: StrPath | None = None,
    settings: Mapping[str, object] | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    device: str | None = None,
    devices: int | None = None,
    paper: bool = False,
    resume: bool = False,
    overwrite: bool = False,
) -> PretrainResult:
    """Trains an encoder on the training split of a prepared set, without labels.

    Args:
        recipe: The name of a built-in recipe, or the path of a recipe file. The default is a small network
            that suits the footage and the machine, in a run named `quick`.
        data: The folder of a prepared set. The default is the workspace's newest, or the one that a resumed
            run began with.
        out: The run's folder. The default is a new folder in the workspace, named after the recipe.
        weights: Pretrained weights to start from, named as for `load`.
        settings: Recipe keys and the values that replace the recipe's own, as with `--set`.
        steps: The number of optimiser steps. It replaces the recipe's duration.
        minutes: The time to train for, in minutes, including loading. It replaces the recipe's duration.
            With `steps` too, the run ends at whichever comes first.
        seed: The random seed of the initial weights, batches and augmentation. The default is the recipe's.
        device: `"auto"`, `"cpu"`, `"cuda"`, `"cuda:N"` or `"mps"`. The default is the recipe's.
        devices: The number of processes to start on this machine, one for each GPU. The default is one.
        paper: Whether to use the settings of the method's paper, which the recipe holds as `paper.KEY`.
        resume: Whether to carry on the run in `out`, or else the newest run of this recipe. If there is no
            checkpoint, the run starts at step 0.
        overwrite: Whether to replace a run that is already in `out`.

    Returns:
        Where the run is, and how its training went.
    """
    start_time = distributed.pop_start_time()
    file = find_recipe(DEFAULT_RECIPE if recipe is None else recipe)
    file.values()  # A faulty file is refused before torch is loaded.
    overrides = merge_overrides(
        settings, steps=steps, minutes=minutes, seed=seed, device=device, paper=paper, weights=weights
    )

    # These are imported after the clock has started, since --minutes includes loading torch.
    from vclcli.training.plans.prepared import PreparedSetPlan
    from vclcli.training.runner import RunRequest, start_or_resume

    request = RunRequest(
        plan=PreparedSetPlan(auto_size=recipe is None),
        recipe_file=file,
        overrides=overrides,
        data=data,
        out=out,
        resume=resume,
        overwrite=overwrite,
    )
    return PretrainResult.of(start_or_resume(request, start_time))
