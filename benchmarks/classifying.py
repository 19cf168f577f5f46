"""Linear, fine-tuned and few-label top-1 on ucf10, from five minutes of `quick` and from scratch."""

import sys
from pathlib import Path
from statistics import mean

from measure import arguments, judge, scratch, vcl
from quality import prepared, pretrained

DRAWS = (0, 1, 2)


def main() -> bool:
    parser = arguments(__doc__)
    parser.add_argument("--work", type=Path, help="keep the data and the runs here, and reuse them")
    parser.add_argument("--validation", action="store_true", help="score a cut of the training side")
    options = parser.parse_args()
    with scratch() as temporary:
        folder = (options.work or temporary) / ("validation" if options.validation else "test")
        data = prepared(options.data / "ucf10", folder, options.validation)
        start = pretrained(data, folder)

        def top1(name: str, *words: object) -> float:
            done = vcl(
                "finetune", *words, "--data", data, "--checkpoint", start, "--out", folder / name, "--resume"
            )
            figures = ", ".join(f"{key} {done.result[key]}" for key in ("top1", "top5", "majority", "steps"))
            print(f"{name}: {figures}; {done.seconds:.0f} s with scoring", flush=True)
            return float(done.result["top1"])

        def with_five(name: str, *words: object) -> float:
            return mean(top1(f"five-{name}-{n}", "--labels-per-class=5", "--seed", n, *words) for n in DRAWS)

        linear = top1("linear", "--linear")
        tuned, fresh = top1("tuned", "--minutes=5"), top1("scratch", "--minutes=5", "--from-scratch")
        few_tuned, few_fresh = with_five("tuned"), with_five("scratch", "--from-scratch")
        spread = with_five("spread", "spread"), with_five("spread-scratch", "spread", "--from-scratch")
    print(f"5 labels a class: pretrained {few_tuned:.1f}, from scratch {few_fresh:.1f}")
    print("spread to the unlabelled videos: pretrained {:.1f}, from scratch {:.1f}".format(*spread))
    return all(
        [
            judge("linear top-1", linear, least=72),
            judge("fine-tuned top-1", tuned, least=78),
            judge("its lead over training from scratch", tuned - fresh, least=0.01),
            judge("its lead with 5 labels a class", few_tuned - few_fresh, least=15),
            judge(
                "that of `spread`, over the better from scratch",
                spread[0] - max(few_fresh, spread[1]),
                least=15,
            ),
        ]
    )


if __name__ == "__main__":
    sys.exit(not main())
