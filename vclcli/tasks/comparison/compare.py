"""Sets runs side by side: their settings, health, recall and curves."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vclcli.data.prepared import PreparedData
from vclcli.support import workspace
from vclcli.support.errors import explained, require
from vclcli.support.files import StrPath, absolute, output_file, several
from vclcli.support.report import log
from vclcli.tasks.comparison.curves import draw_curves
from vclcli.tasks.inputs import open_data, run_names
from vclcli.tasks.retrieval.model import Model
from vclcli.tasks.retrieval.scoring import USUAL_KS, Scoring, can_be_scored
from vclcli.training.metrics import Row, read_metrics
from vclcli.training.monitor import collapsed
from vclcli.training.recipe import LENGTH_KEYS, MACHINE_KEYS

MOST_RUNS = 100
_TERMS = (
    "backbone",
    "image_model",
    "view",
    "frames",
    "fps",
    "size",
    "test_clips",
    "second_look",
    *LENGTH_KEYS,
)

_Recall = dict[int, float]


@dataclass(frozen=True)
class ComparedRun:
    name: str
    run: Path
    recipe: str
    finished: bool
    steps: int
    seconds: float
    clips_per_second: float
    loss: float
    feature_spread: float | None
    effective_rank: float | None
    neighbour_score: float | None
    collapsed: bool
    recall: _Recall | None
    untrained: _Recall | None
    settings: dict[str, Any]  # those in which runs of its recipe differ
    curves: Path


@explained
def compare(
    runs: StrPath | Sequence[StrPath] = (),
    data: StrPath | None = None,
    *,
    k: Sequence[int] = USUAL_KS,
    recall: bool = True,
    out: StrPath | None = None,
    device: str = "auto",
) -> list[ComparedRun]:
    """Compare these runs, or all in the workspace. Recall is on `data`, or on the first run's own set."""
    require(len(k) > 0 and min(k) >= 1, "--k must be at least 1.")
    require(recall or data is None, "--data is for measuring recall. Leave out --no-recall.")
    picture = output_file(out, ".png", ".svg", ".pdf") or workspace.home() / "compare.png"
    models = [Model(path, device) for path in _paths(runs)]
    names = run_names([model.checkpoint.path for model in models])
    _warn_of_unequal_terms(models)
    logs = [read_metrics(model.checkpoint.path.parent) for model in models]
    scores = _scores(models, _labelled_data(data, models[0]) if recall else None, k)
    draw_curves(picture, dict(zip(names, logs, strict=True)))
    return [
        _row(name, model, rows, score, _own_settings(model, models), picture)
        for name, model, rows, score in zip(names, models, logs, scores, strict=True)
    ]


def _paths(runs: StrPath | Sequence[StrPath]) -> list[Path]:
    named = several(runs)
    paths = list(map(absolute, named)) or workspace.newest_first(workspace.RUN_MARKER)[::-1]
    require(bool(paths), f"{workspace.home()}: no run here. Run `vcl pretrain`, or name the runs.")
    require(len(paths) <= MOST_RUNS, f"{len(paths):,} runs are over the limit of {MOST_RUNS}. Name fewer.")
    return list(dict.fromkeys(path.parent if path.name == workspace.RUN_MARKER else path for path in paths))


def _warn_of_unequal_terms(models: list[Model]) -> None:
    differing = [key for key in _TERMS if len({getattr(model.settings, key) for model in models}) > 1]
    if len({model.checkpoint.fingerprint for model in models}) > 1:
        differing.insert(0, "their training videos")
    if differing:
        log.warning("These runs are not on equal terms. They differ in %s.", ", ".join(differing))


def _own_settings(model: Model, models: list[Model]) -> dict[str, Any]:
    recipe = model.checkpoint.recipe
    peers = [each.checkpoint.recipe.flat() for each in models if each.checkpoint.recipe.name == recipe.name]
    return {
        key: value
        for key, value in recipe.flat().items()
        if key not in MACHINE_KEYS and value is not None and any(peer.get(key) != value for peer in peers)
    }


def _labelled_data(named: StrPath | None, first: Model) -> PreparedData | None:
    if named is not None:
        return open_data(named)
    own = Path(first.checkpoint.data)
    if (own / workspace.DATA_MARKER).exists() and can_be_scored(data := PreparedData.open(own)):
        log.info("Data: %s", own)
        return data
    log.info("No recall, since %s holds no labelled test videos. --data can name a set that does.", own)
    return None


def _scores(models: list[Model], data: PreparedData | None, ks: Sequence[int]) -> list[list[_Recall]]:
    """For each model, its recall and the untrained network's; without data, neither."""
    if data is None:
        return [[] for _ in models]
    scoring = Scoring(data)
    return [[scoring.recall(each, ks, models[0].gpu) for each in pair] for pair in scoring.vectors(models)]


def _row(
    name: str, model: Model, rows: list[Row], scores: list[_Recall], settings: dict[str, Any], curves: Path
) -> ComparedRun:
    state = model.checkpoint
    latest = {key: value for row in rows if row["step"] <= state.step for key, value in row.items()}
    return ComparedRun(
        name=name,
        run=state.path.parent,
        recipe=state.recipe.name,
        finished=state.finished,
        steps=state.step,
        seconds=round(state.seconds, 1),
        clips_per_second=round(state.clips_per_second, 1),
        loss=round(state.loss, 4),
        feature_spread=latest.get("feature_spread"),
        effective_rank=latest.get("effective_rank"),
        neighbour_score=latest.get("neighbour_score"),
        collapsed=collapsed(latest),
        recall=scores[0] if scores else None,
        untrained=scores[1] if scores else None,
        settings=settings,
        curves=curves,
    )
