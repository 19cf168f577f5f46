"""Measures timelines on room: frame accuracy, and the falls that are found, beside two classifiers of clips.

All start from one `vcl pretrain` on the training recordings. The last run knows only the labels of the falls.
"""

import sys
from pathlib import Path
from typing import Any

import pandas as pd
from measure import benchmark_folder, build_parser, check_at_least, check_at_most, run_vcl

FALL = "falling"
PRETRAINING_STEPS = 1500


def read_labels(room: Path, validation: bool) -> pd.DataFrame:
    """Returns room's list. For validation, every third training recording takes the test side's place."""
    labels = pd.read_csv(room / "actions.csv")
    labels["path"] = [str(room.absolute() / path) for path in labels["path"]]
    if validation:
        labels = labels[labels["split"] == "train"].copy()
        labels.loc[labels["path"].isin(labels["path"].unique()[2::3]), "split"] = "test"
    return labels


def keep_only_falls(labels: pd.DataFrame) -> pd.DataFrame:
    """Returns the rows of the falls, and a row without times or label for each recording that has none."""
    falls = labels[labels["label"] == FALL]
    others = labels.loc[~labels["path"].isin(falls["path"]), ["path", "split"]].drop_duplicates()
    return pd.concat([falls, others])


def prepare(labels: pd.DataFrame, folder: Path) -> Path:
    """Prepares the recordings of a list into a folder."""
    listed = folder.with_suffix(".csv")
    labels.to_csv(listed, index=False)
    run_vcl("prepare", listed, "--out", folder)
    return folder


def main() -> bool:
    """Runs the benchmark, and returns whether it met its targets."""
    parser = build_parser(__doc__)
    parser.add_argument("--validation", action="store_true", help="Read no test recording.")
    options = parser.parse_args()
    labels = read_labels(options.data / "room", options.validation)
    with benchmark_folder() as folder:
        data = prepare(labels, folder / "all")
        run = folder / "pretrained"
        run_vcl("pretrain", "--data", data, "--out", run, "--steps", PRETRAINING_STEPS)

        def measure(name: str, data: Path, *arguments: object) -> dict[str, Any]:
            flags = ("--data", data, "--checkpoint", run, "--out", folder / f"run-{name}")
            result, seconds, _ = run_vcl("finetune", *arguments, *flags)
            scores: dict[str, Any] = result["timeline"]
            print(
                f"{name}: frame accuracy {scores['frame_accuracy']} (largest {scores['largest_class']}); "
                f"top-1 {result['top1']}; falls {scores['events'][FALL]}; {seconds:.0f} s",
                flush=True,
            )
            return scores

        timeline = measure("timeline", data)
        only_falls = measure(
            "falls", prepare(keep_only_falls(labels), folder / "falls"), "--fully-labelled=*"
        )
        measure("linear", data, "--linear")
        measure("finetune", data, "finetune")

    lead = timeline["frame_accuracy"] - timeline["largest_class"]
    met = [check_at_least("points of frame accuracy above the largest class", lead, 20)]
    for name, scores in (("all labels", timeline), ("only the falls' labels", only_falls)):
        falls = scores["events"][FALL]
        share = falls["found"] / (falls["found"] + falls["missed"])
        met.append(check_at_least(f"share of the falls found, with {name}", share, 5 / 7))
        met.append(check_at_most(f"false alarms of a fall, with {name}", falls["false_alarms"], 3))
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
