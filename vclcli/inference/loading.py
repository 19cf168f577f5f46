"""Opens a `VideoModel` from what the user gave: a run, an export, named weights, or nothing."""

from collections.abc import Mapping
from pathlib import Path

from vclcli.inference.description import SavedModel
from vclcli.inference.model import VideoModel
from vclcli.inference.run_lookup import find_run_with_ability
from vclcli.inference.sources import read_model, read_named_weights
from vclcli.methods.networks import Ability
from vclcli.support.errors import require, translate_os_errors
from vclcli.support.files import StrPath
from vclcli.support.reporting import log
from vclcli.training.device import choose_device
from vclcli.training.monitor import has_collapsed


@translate_os_errors
def load(
    checkpoint: StrPath | None = None,
    *,
    weights: StrPath | None = None,
    settings: Mapping[str, object] | None = None,
    device: str = "auto",
) -> VideoModel:
    """Opens a trained model.

    Args:
        checkpoint: A run or an export, by its folder or its file. By default it is the workspace's newest
            pretraining run, or the newest fine-tuning run if there is none.
        weights: Existing weights to use as they are, in place of `checkpoint`: `hf:` and the name of a model
            on the Hugging Face hub, such a model's folder, a timm name such as `resnet18.a1_in1k`, or a file.
        settings: Recipe keys for the encoder of `weights`, such as `{"size": 224}`. A run keeps its own.
        device: The torch device, such as `cpu` or `cuda:1`. `auto` takes a GPU if there is one.

    Returns:
        The model, in eval mode.
    """
    return open_model(checkpoint, weights=weights, settings=settings, device=device)


def open_model(
    checkpoint: StrPath | None = None,
    *,
    ability: Ability = "video",
    weights: StrPath | None = None,
    settings: Mapping[str, object] | None = None,
    device: str = "auto",
) -> VideoModel:
    """Opens a model as `load` does, and checks that it has an ability.

    If neither `checkpoint` nor `weights` is given, the workspace's newest run with that ability is taken.
    """
    check_model_choice(checkpoint, weights, settings)
    torch_device = choose_device(device)
    if weights:
        saved = read_named_weights(weights, settings)
    else:
        saved = read_model_with_warnings(find_run_with_ability(checkpoint, ability))
    return VideoModel(saved, torch_device, ability)


def check_model_choice(
    checkpoint: object, weights: StrPath | None, settings: Mapping[str, object] | None
) -> None:
    """Checks that a command names one model at most, and has recipe keys only for named weights."""
    require(not (checkpoint and weights), "--checkpoint and --weights each name a model. Give only one.")
    require(bool(weights) or not settings, "--set is for --weights. A run keeps its own settings.")


def read_model_with_warnings(path: Path) -> SavedModel:
    """Reads a run or an export, and warns the user if the run is unfinished or has collapsed."""
    saved = read_model(path)
    training, folder = saved.description.training, saved.description.path.parent
    if not training.finished:
        log.warning("%s has not finished: it is at step %d.", folder, training.step)
    elif saved.description.is_run and has_collapsed(folder, training.step):
        log.warning("%s has collapsed: all clips give nearly the same vector.", folder)
    return saved
