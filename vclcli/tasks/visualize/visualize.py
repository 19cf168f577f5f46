"""Checks the arguments of `visualize`, and draws the kind of picture that they ask for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from vclcli.data.build.footage import open_footage
from vclcli.data.build.loose import decode_one_to_store
from vclcli.data.store.entry_format import StoreSettings
from vclcli.data.store.lookup import open_data
from vclcli.inference.loading import check_model_choice, open_model
from vclcli.inference.model import VideoModel
from vclcli.inference.run_lookup import find_run, format_run_names
from vclcli.methods import METHODS
from vclcli.support import workspace
from vclcli.support.errors import format_suggestion, require, translate_os_errors
from vclcli.support.files import StrPath, absolute_path, as_path_list
from vclcli.support.outputs import (
    check_output_files,
    check_output_not_source,
    record_output,
    resolve_output_file,
)
from vclcli.support.temporary import temporary_folder
from vclcli.tasks.plots.animation import write_animation
from vclcli.tasks.plots.embedding_map import write_embedding_map
from vclcli.tasks.visualize.activations import SHORT_SIDE, build_activation_animation
from vclcli.tasks.visualize.kernels import build_kernel_animation
from vclcli.tasks.visualize.views import build_view_animation
from vclcli.training.plans.base import Initialization
from vclcli.training.plans.prepared import PreparedSetPlan, check_settings
from vclcli.training.recipes.files import find_recipe, merge_overrides
from vclcli.training.recipes.fitting import fit_adaptation
from vclcli.training.recipes.schema import resolve_recipe

MAX_RUNS = 12

_DEFAULT_RECIPE = "quick"
_VERBS_WITH_VIEWS = ("pretrain", "finetune")
_ANIMATION_SUFFIXES = (".mp4", ".png", ".html", ".htm")


class _Kind(NamedTuple):
    """What one kind of picture accepts. The first of its suffixes is the default."""

    suffixes: tuple[str, ...]
    arguments: set[str]
    max_runs: int


_MODEL_ARGUMENTS = {"--checkpoint", "--weights", "--set"}
_KINDS = {
    "kernels": _Kind(_ANIMATION_SUFFIXES, _MODEL_ARGUMENTS, MAX_RUNS),
    "activations": _Kind(_ANIMATION_SUFFIXES, {"a video", *_MODEL_ARGUMENTS}, MAX_RUNS),
    "embedding": _Kind((".html", ".htm", ".png"), {*_MODEL_ARGUMENTS, "--data", "--seed"}, 1),
    "views": _Kind(_ANIMATION_SUFFIXES, {"--recipe", *_MODEL_ARGUMENTS, "--data", "--seed"}, 1),
}


@dataclass(frozen=True)
class Visualization:
    """A picture, video or page that `visualize` wrote.

    Attributes:
        kind: What it shows: `kernels`, `activations`, `embedding` or `views`.
        out: The path of the file.
    """

    kind: str
    out: Path


@translate_os_errors
def visualize(
    kind: str,
    video: StrPath | None = None,
    *,
    checkpoint: StrPath | Sequence[StrPath] | None = None,
    data: StrPath | None = None,
    recipe: StrPath | None = None,
    weights: StrPath | None = None,
    settings: Mapping[str, object] | None = None,
    out: StrPath | None = None,
    seed: int | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> Visualization:
    """Draws what a network has learned, or what it is shown in training.

    Args:
        kind: What to draw. `kernels` are the weights of the first layer. `activations` show where the
            features of a video are strong. `embedding` is a t-SNE map of a prepared set. `views` are the
            clips of one training step, as they enter the backbone.
        video: The video to draw `activations` on.
        checkpoint: The run or export to draw. By default it is the workspace's newest run. `kernels` and
            `activations` show up to 12 side by side. `views` takes only its recipe.
        data: The prepared set for `embedding` and `views`. By default it is the workspace's newest, or the
            run's training set if the workspace has none. `embedding` also takes a folder of videos.
        recipe: The name or YAML file of the recipe whose `views` to draw. Without this or a `checkpoint`, it
            is `quick`.
        weights: Pretrained weights to draw in place of `checkpoint`, as `load` takes them. `views` shows the
            recipe as it would train them.
        settings: Recipe keys for `views` or for `weights`, and the values to give them, as with `--set`.
        out: The file to write. Its suffix chooses a picture (`.png`), a video (`.mp4`) or a page (`.html`).
            By default it is a video in the workspace, or a page for `embedding`, which cannot be a video.
        seed: The seed that chooses the samples of `embedding` and `views`.
        device: The device to run on, such as `cpu` or `cuda`. With `auto`, a GPU is used if there is one.
        overwrite: Whether to replace a file that is at `out` already.

    Returns:
        The path of the file that was written.
    """
    kind = kind.lower()
    runs = as_path_list(checkpoint)
    arguments = {
        "a video": video,
        "--checkpoint": runs,
        "--data": data,
        "--recipe": recipe,
        "--weights": weights,
        "--set": settings,
        "--seed": seed,
    }
    _check_kind(kind, [name for name, value in arguments.items() if value], len(runs))
    require(seed is None or seed >= 0, "--seed must be at least 0.")
    require(not (recipe and runs), "--recipe and --checkpoint each name a recipe. Give only one.")
    check_model_choice(runs, weights, None if kind == "views" else settings)
    open_models = partial(_open_models, runs, weights, settings, device)
    if kind == "activations":
        require(bool(video), "Name a video: vcl visualize activations clip.mp4")

    suffixes = _KINDS[kind].suffixes
    with workspace.reserve_output_path(resolve_output_file(out, *suffixes), kind, suffixes[0]) as path:
        check_output_files([path], [video], overwrite=overwrite)
        if kind == "kernels":
            write_animation(path, build_kernel_animation(open_models()))
        elif kind == "activations":
            assert video
            _write_activations(path, open_models(), absolute_path(video))
        elif kind == "embedding":
            (model,) = open_models().values()
            _write_embedding(path, model, data, seed or 0)
        else:
            run = runs[0] if runs else None
            overrides = merge_overrides(settings, seed=seed, weights=weights)
            _write_views(path, recipe or _DEFAULT_RECIPE, run, data, overrides)
    # A recorded output may be replaced without --overwrite. A video never may, whoever wrote it.
    if path.suffix.lower() != ".mp4":
        record_output(path)
    return Visualization(kind, path)


def _check_kind(kind: str, given_arguments: list[str], num_runs: int) -> None:
    require(kind in _KINDS, f"There is no picture called '{kind}'. {format_suggestion(kind, _KINDS)}")
    accepted = _KINDS[kind]
    for name in given_arguments:
        require(name in accepted.arguments, f"`vcl visualize {kind}` does not take {name}. Leave it out.")
    require(
        num_runs <= accepted.max_runs,
        f"`vcl visualize {kind}` takes at most {accepted.max_runs} for --checkpoint.",
    )


def _open_models(
    runs: list[StrPath], weights: StrPath | None, settings: Mapping[str, object] | None, device: str
) -> dict[str, VideoModel]:
    """Opens the weights, or each named run once, or else the newest run. The keys are their captions."""
    if weights:
        model = open_model(weights=weights, settings=settings, device=device)
        return {model.path.name: model}
    paths = list(dict.fromkeys(absolute_path(run) for run in runs))
    if not paths:
        paths = [find_run(None)]
    models = [open_model(path, device=device) for path in paths]
    captions = format_run_names([model.path for model in models])
    return dict(zip(captions, models, strict=True))


def _write_activations(path: Path, models: dict[str, VideoModel], video_path: Path) -> None:
    short_side = max(SHORT_SIDE, *(model.settings.short_side for model in models.values()))
    with temporary_folder() as store:
        video = decode_one_to_store(video_path, store, StoreSettings(short_side))
        write_animation(path, build_activation_animation(models, video))


def _write_embedding(path: Path, model: VideoModel, data: StrPath | None, seed: int) -> None:
    prepared = open_footage(data, model, model.training.data)
    check_output_not_source(path, prepared.paths)
    write_embedding_map(path, prepared, model.embed_samples, seed)


def _write_views(
    path: Path, recipe_name: StrPath, run: StrPath | None, data: StrPath | None, overrides: dict[str, object]
) -> None:
    """Draws the views of a run's recipe, or else of the named recipe."""
    plan = PreparedSetPlan()
    if run:
        model = open_model(run, device="cpu")
        recipe = resolve_recipe(model.recipe.name, model.recipe.to_dict(), model.path, overrides)
        initialization = Initialization(recipe)
        default_data = model.training.data
        file = None
    else:
        file = find_recipe(recipe_name)
        plan.verb = file.verb  # This lets the plan resolve a recipe that is not for `pretrain`.
        initialization = plan.initialize(file, file.values(), overrides)
        default_data = ""
    verb = METHODS[initialization.recipe.run.method].cli_verb
    require(
        verb in _VERBS_WITH_VIEWS,
        f"{run or recipe_name}: `vcl {verb}` does not train on a prepared set, so there are no views to "
        "draw. Name a recipe or a run of `vcl pretrain` or `vcl finetune`.",
    )

    prepared = open_data(data, default_data)
    check_output_not_source(path, prepared.paths)
    samples = plan.build_training_set(prepared, initialization.recipe, target="").samples
    fitted = fit_adaptation(initialization.recipe, file, overrides, samples)
    initialization = replace(initialization, recipe=fitted)
    check_settings(fitted, overrides, prepared)
    write_animation(path, build_view_animation(initialization, prepared, samples))
