import vclcli
from vclcli.cli import options, output
from vclcli.support.report import clock, counted


def pretrain(
    recipe: options.Recipe = None,
    data: options.Data = None,
    out: options.RunFolder = None,
    settings: options.Changes = None,
    weights: options.Weights = None,
    steps: options.Steps = None,
    minutes: options.Minutes = None,
    seed: options.Seed = None,
    device: options.TrainingDevice = None,
    devices: options.Devices = None,
    paper: options.Paper = False,
    resume: options.Resume = False,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Train an encoder on the training videos, without labels."""
    result = vclcli.pretrain(
        recipe,
        data,
        out,
        weights=weights,
        settings=options.changes_from(settings),
        steps=steps,
        minutes=minutes,
        seed=seed,
        device=device,
        devices=devices,
        paper=paper,
        resume=resume,
        overwrite=overwrite,
    )
    if json:
        output.as_json(result)
    else:
        output.line(
            f"Trained {counted(result.steps, 'step')} in {clock(result.seconds)}: loss {result.loss:.3f}, "
            f"{result.clips_per_second:,.0f} clips a second"
        )
        output.line(f"The run is in {output.shortened(result.run)}")
