from typing import Annotated

from typer import Option

import vclcli
from vclcli.cli import options, output


def bench(
    recipe: options.Recipe = None,
    data: options.Data = None,
    settings: options.Changes = None,
    weights: options.Weights = None,
    seconds: Annotated[float, Option(help="Measure for about this long.")] = 15.0,
    device: options.TrainingDevice = None,
    paper: options.Paper = False,
    json: options.Json = False,
) -> None:
    """Tell whether the loader or the model holds a recipe back, and what to change."""
    changes = options.changes_from(settings)
    result = vclcli.bench(
        recipe, data, weights=weights, settings=changes, seconds=seconds, device=device, paper=paper
    )
    if json:
        output.as_json(result)
        return
    rates = {
        f"Loader alone, from {'memory' if result.in_memory else 'disk'}": result.loader,
        f"Model alone, on {result.device}": result.model,
        "Training": result.clips_per_second,
    }
    output.table(["", "Clips a second"], [(name, f"{rate:,.0f}") for name, rate in rates.items()], "<>")
    share = result.clips_per_second / result.model
    output.line(
        f"The {result.held_back_by} holds this run back: training has {share:.0%} of the model's rate."
    )
    for advice in result.advice:
        output.line(f"- {advice}")
