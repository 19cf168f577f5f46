"""Joins the runs that differ only in their seed into rows, and finds the rows that cannot be told apart."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vclcli.inference.evaluation.bootstrap import GroupBootstrap, Resampled, Score
from vclcli.inference.model import VideoModel
from vclcli.tasks.compare.differences import diff_settings, get_effective_settings
from vclcli.tasks.compare.scoring import RunOutcomes

HISTOGRAM_NAME = "motion histogram"
_SEED_IN_NAME = re.compile(r"_seed=\d+$")
_MAX_SETTINGS_IN_NAME = 3


@dataclass(frozen=True)
class ComparedRow:
    """One row of a comparison: the runs that differ only in their seed, or a baseline.

    Attributes:
        name: The name of a lone run. For several seeds it is the recipe's, with the settings that set the
            row apart from others of that recipe.
        rank: The row's place, from 1, by recall at the smallest k. Rows without a score come last.
        runs: The folders of its runs.
        seeds: Their seeds.
        scores: The mean over the seeds, with its interval, by measure: each `R@k`, the top-1 accuracy of a
            `linear` probe, and at the smallest k the recall of the `raw` and the `whitened` features and of
            the `untrained` network, as in `raw R@1`. It is empty if no test video was scored.
        seed_std: The standard deviation between the seeds of the recall at the smallest k, or None.
        ties: The ranks of the rows that cannot be told from this one by that recall: the 95% interval of
            their difference includes 0.
    """

    name: str
    rank: int
    runs: list[Path]
    seeds: list[int]
    scores: dict[str, Score]
    seed_std: float | None
    ties: list[int]


class RowMembers(NamedTuple):
    """A row's name, and the models and the outcomes of its seeds. A baseline has no model."""

    name: str
    models: list[VideoModel]
    outcomes: list[RunOutcomes]


def group_seeds(
    models: Sequence[VideoModel], names: Sequence[str], outcomes: Sequence[RunOutcomes]
) -> list[RowMembers]:
    """Returns the rows in the order of their first runs. A repeated seed begins a row of its own."""
    rows: dict[object, RowMembers] = {}
    repeats: Counter[object] = Counter()
    for model, name, outcome in zip(models, names, outcomes, strict=True):
        setting = _identify_setting(model)
        repeats[setting, model.settings.seed] += 1
        row = rows.setdefault((setting, repeats[setting, model.settings.seed]), RowMembers(name, [], []))
        row.models.append(model)
        row.outcomes.append(outcome)

    found = list(rows.values())
    # A row of several seeds takes the first of these names that is its alone, or else its first run's.
    by_recipe = [_name_by_recipe(row, found) if len(row.models) > 1 else row.name for row in found]
    by_folder = [_SEED_IN_NAME.sub("", row.name) if len(row.models) > 1 else row.name for row in found]
    for number, (short_name, folder_name) in enumerate(zip(by_recipe, by_folder, strict=True)):
        if short_name and by_recipe.count(short_name) == 1:
            found[number] = found[number]._replace(name=short_name)
        elif by_folder.count(folder_name) == 1:
            found[number] = found[number]._replace(name=folder_name)
    return found


def _identify_setting(model: VideoModel) -> object:
    """Returns a value that is equal for runs that are repeats of one setting, whatever their seeds."""
    settings = get_effective_settings(model)
    del settings["seed"]
    training = model.training
    # An unfinished run is no sample of what its setting reaches.
    steps = None if training.finished else training.step
    return model.recipe.name, repr(sorted(settings.items())), training.fingerprint, training.target, steps


def _name_by_recipe(row: RowMembers, rows: Sequence[RowMembers]) -> str:
    first = row.models[0]
    rivals = [other.models[0] for other in rows if other.models[0].recipe.name == first.recipe.name]
    settings: dict[str, Any] = diff_settings(rivals)[rivals.index(first)]
    words = [f"{key}={value}" for key, value in settings.items() if key != "seed"]
    return " ".join([first.recipe.name, *words]) if len(words) <= _MAX_SETTINGS_IN_NAME else ""


def score_rows(
    rows: Sequence[RowMembers], bootstrap: GroupBootstrap | None, measure: str
) -> list[ComparedRow]:
    """Returns the rows in the same order, ranked and tested against each other by one measure."""
    all_scores = [_resample(row, bootstrap) for row in rows]
    main = {number: scores[measure] for number, scores in enumerate(all_scores) if scores}
    order = sorted(range(len(rows)), key=lambda number: -main[number].score.value if number in main else 1)
    ranks = {number: rank for rank, number in enumerate(order, 1)}
    compared = []
    for number, (row, scores) in enumerate(zip(rows, all_scores, strict=True)):
        others = main.keys() - {number} if scores else set()
        by_seed = main[number].by_seed if scores else np.empty(0)
        compared.append(
            ComparedRow(
                name=row.name,
                rank=ranks[number],
                runs=[model.path.parent for model in row.models],
                seeds=[model.settings.seed for model in row.models],
                scores={name: resampled.score for name, resampled in scores.items()},
                seed_std=round(float(np.std(by_seed, ddof=1)), 2) if len(by_seed) > 1 else None,
                ties=sorted(ranks[other] for other in others if not main[number].differs_from(main[other])),
            )
        )
    return compared


def _resample(row: RowMembers, bootstrap: GroupBootstrap | None) -> dict[str, Resampled]:
    if bootstrap is None or not all(each.by_measure for each in row.outcomes):
        return {}
    return {
        measure: bootstrap.resample(np.stack([each.by_measure[measure] for each in row.outcomes]))
        for measure in row.outcomes[0].by_measure
    }
