"""Trains and scores the runs that one call of `finetune` asks for: one for each split and each ablation."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from vclcli.inference.evaluation.accuracy import Accuracy
from vclcli.support import distributed
from vclcli.support.errors import VclError, require
from vclcli.support.files import StrPath, absolute_path, as_path_list
from vclcli.support.outputs import check_output_folder
from vclcli.support.reporting import log, quiet
from vclcli.support.workspace import CHECKPOINT_FILE, RECIPE_FILE, RUN_FILES
from vclcli.tasks.finetune.ablations import ABLATIONS, WHOLE_METHOD
from vclcli.tasks.finetune.result import FinetuneResult, average_splits
from vclcli.training.recipes.files import RecipeFile, find_recipe, merge_overrides

_DEFAULT_RECIPE = "finetune"
_DEFAULT_ADAPTATION_RECIPE = "mm-sada"
_PAPER_PROBE_RECIPE = "linear"
_TIMELINE_RECIPE = "timeline"


@dataclass(frozen=True)
class _Job:
    """The arguments of one training run."""

    recipe_file: RecipeFile
    overrides: dict[str, object]
    data: StrPath | None
    checkpoint: StrPath | None
    target: StrPath | None
    out: Path | None
    from_scratch: bool
    resume: bool
    overwrite: bool


@distributed.distributed_entrypoint
def finetune(
    data: StrPath | Sequence[StrPath] | None = None,
    checkpoint: StrPath | Sequence[StrPath] | None = None,
    out: StrPath | None = None,
    *,
    recipe: StrPath | None = None,
    linear: bool = False,
    from_scratch: bool = False,
    weights: StrPath | None = None,
    labels_per_class: int | None = None,
    fully_labelled: bool | str | Sequence[str] = (),
    target: StrPath | None = None,
    ablate: bool = False,
    settings: Mapping[str, object] | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    device: str | None = None,
    devices: int | None = None,
    paper: bool = False,
    resume: bool = False,
    overwrite: bool = False,
) -> FinetuneResult:
    """Trains a classifier on the labels of a prepared set, and scores it on the test videos.

    Args:
        data: The prepared set. By default it is the workspace's newest that has labels. Several sets are
            the splits of one benchmark: each gets a run of its own, and the scores are averaged.
        checkpoint: The run or export whose encoder is the starting point. By default it is the workspace's
            newest pretraining run. With several splits, give one for all or one for each.
        out: The run's folder. By default it is made in the workspace. Several splits go into its subfolders
            `split-1`, `split-2` and so on.
        recipe: A recipe's name or YAML file. The default is `finetune`, or `mm-sada` with a `target`, or
            `linear` with `linear` and `paper`. For labelled stretches of long recordings it is `timeline`,
            unless `linear`, `labels_per_class`, `settings`, `steps`, `minutes` or `paper` is given.
        linear: Whether to fit a linear probe, which freezes the encoder and trains only the head.
        from_scratch: Whether to start from random weights, as the supervised baseline. A `checkpoint` then
            gives only the architecture.
        weights: Pretrained weights to start from in place of a `checkpoint`, named as for `load`.
        labels_per_class: The number of videos of each class whose labels are used, drawn by `seed`. By
            default all are used.
        fully_labelled: The recordings whose unlabelled time shows none of the classes, and so is learned and
            scored as background. `"all"` or True means every one that has a label. Otherwise give one or more
            patterns of paths, as for `where`.
        target: A prepared set of another domain to adapt to. Its training videos are read without their
            labels, and the scores are of its test videos.
        ablate: Whether to train four more runs that leave out parts of the adaptation. It needs a `target`.
        settings: Recipe keys and the values to give them, as with `--set`.
        steps: The number of training steps, in place of the recipe's length.
        minutes: The time to train for, in minutes. It includes loading, but not scoring.
        seed: The seed of the initial weights, the batches and the choice of labels. The default is the
            recipe's.
        device: The device to train on: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`. The default is the recipe's.
        devices: The number of processes to share the work among, one for each GPU. The default is one.
        paper: Whether to use the paper's settings, which the recipe lists under `paper`.
        resume: Whether to carry on from the run's last checkpoint.
        overwrite: Whether to replace a run that is in `out` already.

    Returns:
        The run's paths, and the classifier's accuracy beside the majority-class baseline.
    """
    datasets = _list_paths(data)
    checkpoints = _list_paths(checkpoint)
    has_splits = len(datasets) > 1
    require(len(checkpoints) in (1, len(datasets)), "Give one --checkpoint, or one for each --data.")
    require(not (linear and target), "--linear freezes the encoder, and --target adapts it. Give only one.")
    if ablate:
        require(bool(target), "--ablate compares the parts of adaptation, and needs --target.")
    if resume and has_splits:
        require(bool(out), "To resume several splits, give their --out.")

    default_recipe = _DEFAULT_ADAPTATION_RECIPE if target else _DEFAULT_RECIPE
    if linear and paper:
        default_recipe = _PAPER_PROBE_RECIPE
    patterns = ["all"] if fully_labelled is True else list(map(str, as_path_list(fully_labelled or None)))
    is_told = bool(patterns) or "fully_labelled" in (settings or {})
    if not recipe and not target and (is_told or _has_labelled_stretches(datasets[0])):
        asks_for_clips = any([linear, labels_per_class, settings, steps, minutes, paper])
        if is_told or not (asks_for_clips or (resume and _resumes_clips(out))):
            default_recipe = _TIMELINE_RECIPE
            log.info("The recipe is `timeline`. To train the encoder on clips, name `finetune`.")
        else:
            log.info("This classifies clips. For long recordings, try `vcl finetune timeline`.")
    recipe_file = find_recipe(recipe or default_recipe)
    require(
        not patterns or recipe_file.values().get("method") == _TIMELINE_RECIPE,
        f"--fully-labelled is for the recipe timeline, and not for {recipe_file.name}. Leave one out.",
    )
    job = _Job(
        recipe_file=recipe_file,
        overrides=merge_overrides(
            settings,
            steps=steps,
            minutes=minutes,
            seed=seed,
            device=device,
            paper=paper,
            linear=linear,
            labels_per_class=labels_per_class,
            fully_labelled="|".join(patterns) or None,
            weights=weights,
        ),
        data=datasets[0],
        checkpoint=checkpoints[0],
        target=target,
        out=absolute_path(out) if out else None,
        from_scratch=from_scratch,
        resume=resume,
        overwrite=overwrite,
    )
    run_job = _train_with_ablations if ablate else _train_and_score
    if not has_splits:
        return run_job(job)

    split_jobs = _build_split_jobs(job, datasets, checkpoints)
    _check_split_paths(split_jobs)
    return average_splits([run_job(split_job) for split_job in split_jobs])


def _has_labelled_stretches(named: StrPath | None) -> bool:
    """Returns whether the set that a run would learn from labels parts of long recordings."""
    from vclcli.data.store.lookup import open_data
    from vclcli.tasks.finetune.stretches import list_recording_rows

    with quiet(), suppress(VclError):  # The run itself names the set, or says what is wrong with it.
        data = open_data(named, accepts=lambda each: bool(each.get_labelled_rows("train")))
        return bool(list_recording_rows(data, data.get_labelled_rows("train")))
    return False


def _resumes_clips(out: StrPath | None) -> bool:
    """Returns whether the run that `resume` would carry on is a classifier of clips."""
    from vclcli.training.run_folder import find_latest_run

    folder = absolute_path(out) if out else find_latest_run(_DEFAULT_RECIPE)
    recipes = [*folder.glob(RECIPE_FILE), *folder.glob(f"split-1/{RECIPE_FILE}")] if folder else []
    return any(find_recipe(path).values().get("method") != _TIMELINE_RECIPE for path in recipes)


def _list_paths(paths: StrPath | Sequence[StrPath] | None) -> list[StrPath | None]:
    """Returns the paths as a list. If there are none, it holds one None, which stands for the default."""
    if not paths:
        return [None]
    return list(as_path_list(paths))


def _build_split_jobs(
    job: _Job, datasets: list[StrPath | None], checkpoints: list[StrPath | None]
) -> list[_Job]:
    if len(checkpoints) == 1:
        checkpoints = checkpoints * len(datasets)
    jobs = []
    for number, (data, checkpoint) in enumerate(zip(datasets, checkpoints, strict=True), 1):
        out = job.out / f"split-{number}" if job.out else None
        jobs.append(replace(job, data=data, checkpoint=checkpoint, out=out))
    return jobs


def _check_split_paths(jobs: list[_Job]) -> None:
    """Checks the paths of all splits, before hours go into training the first."""
    datasets = [job.data for job in jobs if job.data]
    checkpoints = [job.checkpoint for job in jobs if job.checkpoint]
    for path in datasets + checkpoints:
        require(absolute_path(path).exists(), f"{path}: no such file or folder. Check the path.")

    checkpoint_files = [absolute_path(path) / CHECKPOINT_FILE for path in checkpoints]
    for job in jobs:
        if job.out:
            check_output_folder(job.out, RUN_FILES, [*checkpoints, *checkpoint_files])


def _train_and_score(job: _Job) -> FinetuneResult:
    start_time = distributed.pop_start_time()

    # These are imported after the clock has started, since --minutes includes loading torch.
    from vclcli.data.store.prepared import PreparedData
    from vclcli.inference.model import VideoModel
    from vclcli.inference.sources import convert_checkpoint
    from vclcli.tasks.finetune.plan import FinetunePlan
    from vclcli.tasks.finetune.scoring import evaluate_classifier
    from vclcli.tasks.finetune.timeline_scoring import evaluate_timelines
    from vclcli.training import run_folder
    from vclcli.training.device import choose_device
    from vclcli.training.runner import RunRequest, start_or_resume

    target = str(absolute_path(job.target)) if job.target else ""
    request = RunRequest(
        plan=FinetunePlan(job.checkpoint, job.from_scratch, target),
        recipe_file=job.recipe_file,
        overrides=job.overrides,
        data=job.data,
        out=job.out,
        resume=job.resume,
        overwrite=job.overwrite,
    )
    state = start_or_resume(request, start_time)
    folder = state.path.parent
    test_data = PreparedData.open(Path(state.target or state.data))
    if job.overwrite:  # Any ablations belong to the run that was replaced.
        for name in ABLATIONS:
            shutil.rmtree(folder / run_folder.ABLATION_FOLDER / name, ignore_errors=True)

    confusion_path = folder / run_folder.CONFUSION_FILE
    model = VideoModel(convert_checkpoint(state), choose_device(state.recipe.run.device))
    picture_path = folder / run_folder.TIMELINES_FILE
    timeline, probabilities = evaluate_timelines(model, test_data, picture_path)
    on_unseen, on_seen = evaluate_classifier(model, test_data, confusion_path, probabilities)
    scores = asdict(on_unseen or Accuracy())
    settings = state.recipe.to_dict()
    scores["probe"] = settings.get("probe") if settings.get("linear") else None
    nested = {"seen_in_training": on_seen, "timeline": timeline}
    run_folder.write_scores(
        folder, scores | {key: asdict(each) if each else None for key, each in nested.items()}
    )
    return FinetuneResult(
        run=folder,
        checkpoint=state.path,
        recipe=state.recipe.name,
        classes=state.classes,
        steps=state.step,
        seconds=round(state.seconds, 1),
        confusion=confusion_path if on_unseen else None,
        seen_in_training=on_seen,
        timeline=timeline,
        timeline_picture=picture_path if timeline else None,
        **scores,
    )


def _train_with_ablations(job: _Job) -> FinetuneResult:
    from vclcli.data.store.prepared import PreparedData
    from vclcli.inference.evaluation.split import get_eval_rows
    from vclcli.training.checkpoint import Checkpoint
    from vclcli.training.run_folder import ABLATION_FOLDER

    assert job.target
    target = PreparedData.open(absolute_path(job.target))
    require(
        bool(get_eval_rows(target)), f"{target.folder}: --ablate needs labelled test videos in the target."
    )
    whole = _train_and_score(job)

    # The ablations take their recipe, data and starting point from the finished run, so that they differ
    # from it in nothing else, whatever defaults or flags it was started with.
    state = Checkpoint.load(whole.run)
    repeat = replace(
        job,
        recipe_file=replace(find_recipe(whole.run / RECIPE_FILE), name=whole.recipe),
        data=state.data,
        checkpoint=state.origin,
        from_scratch=state.from_scratch,
    )
    results = {}
    for name, ablation in ABLATIONS.items():
        out = whole.run / ABLATION_FOLDER / name
        results[name] = _train_and_score(replace(repeat, overrides=dict(ablation.overrides), out=out))
    results[WHOLE_METHOD] = whole

    top1_by_run = {name: result.top1 for name, result in results.items() if result.top1 is not None}
    return replace(whole, ablation=top1_by_run)
