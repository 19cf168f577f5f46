"""Text to video on generated clips of moving shapes, whose captions training never saw."""

import argparse
import sys
from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
from measure import judge, scratch, vcl
from PIL import Image, ImageDraw

from vclcli.media.write import write_mp4

COLOURS = ("red", "green", "blue", "yellow", "white", "purple")
CORNERS = {"triangle": 3, "square": 4, "ball": 30}
WAYS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
SIDE, FRAMES, RATE, TAKES = 64, 10, 8, 6


def clip(colour: str, shape: str, way: str, rng: np.random.Generator) -> Iterator[np.ndarray]:
    background = Image.fromarray(rng.integers(90, size=(4, 4, 3), dtype=np.uint8)).resize((SIDE, SIDE))
    middle, radius, turn = rng.uniform(0.4, 0.6, 2) * SIDE, rng.uniform(9, 13), rng.uniform(0, 360)
    for step in np.linspace(-0.22, 0.22, FRAMES) * SIDE:
        picture, centre = background.copy(), middle + step * np.array(WAYS[way])
        ImageDraw.Draw(picture).regular_polygon((*centre.tolist(), radius), CORNERS[shape], turn, fill=colour)
        yield np.asarray(picture)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    changes = [f"--set={change}" for change in parser.parse_args().set]
    rng, rows = np.random.default_rng(0), []
    kinds = rng.permutation(list(product(COLOURS, CORNERS, WAYS))).tolist()
    with scratch() as folder:
        for number, kind in enumerate(kinds):
            for split in ["train"] * TAKES if number % 3 else ["test"]:
                write_mp4(path := folder / f"videos/{len(rows)}.mp4", clip(*kind, rng), RATE)
                rows.append({"path": path, "split": split, "caption": "a {} {} moves {}".format(*kind)})
        pd.DataFrame(rows).to_csv(folder / "list.csv", index=False)
        data, run = ("--data", folder / "data"), folder / "run"
        vcl("prepare", folder / "list.csv", "--out", folder / "data")
        trained = vcl("pretrain", "mil-nce", *data, "--out", run, *changes)
        found = vcl("retrieve", *data, "--checkpoint", run, "--k", 1, 5).result["across"]["text_to_video"]
    print(f"{trained.result['steps']} steps in {trained.seconds:.0f} s: {found}")
    return judge("R@1 over chance", found["recall"]["1"] / found["chance"]["1"], least=5)


if __name__ == "__main__":
    sys.exit(not main())
