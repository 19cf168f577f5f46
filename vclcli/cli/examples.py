"""The example commands with which each verb's help ends."""

EXAMPLES = {
    "prepare": ["vcl prepare my-videos/", "vcl prepare UCF-101/ --splits ucfTrainTestlist/ --out ucf"],
    "pretrain": [
        "vcl pretrain",
        "vcl pretrain moco --minutes 3 --set temperature=0.1",
        "vcl pretrain moco simclr --seed 0 1 2 --sweep temperature=0.1,0.2 --out my-study/",
    ],
    "finetune": [
        "vcl finetune --labels-per-class 5",
        "vcl finetune --linear",
        "vcl finetune --fully-labelled all",
    ],
    "predict": [
        "vcl predict long.mp4 --out timelines/",
        "vcl predict my-videos/ --weights hf:google/siglip2-base-patch16-224 --classes dog cat",
    ],
    "retrieve": [
        'vcl retrieve --data my-videos/ --weights hf:google/siglip2-base-patch16-224 --text "a dog"',
        "vcl retrieve --k 1 5 10 20",
        "vcl retrieve --query clip.mp4 --k 5 --html neighbours.html",
        "vcl retrieve --query long.mp4 --at 1:20-1:26 --per-video 2",
    ],
    "serve": ["vcl serve", "vcl serve --data my-videos/ --weights hf:google/siglip2-base-patch16-224"],
    "cut": [
        "vcl cut long.mp4 --at 1:20-1:26 --out clips/",
        "vcl cut moments.jsonl --out reel.mp4",
    ],
    "localize": ["vcl localize concert.mp4 --out overlays/", 'vcl localize park.mp4 --text "the dog"'],
    "track": ["vcl track det.txt --video street.mp4 --film tracks.mp4"],
    "compare": ["vcl compare --out curves.png", "vcl compare my-study/ --table scores.tex"],
    "visualize": ["vcl visualize activations clip.mp4", "vcl visualize embedding --out map.html"],
    "embed": ["vcl embed --out vectors.npz"],
    "export": ["vcl export --out model.onnx"],
    "info": ["vcl info clip.mp4"],
    "bench": ["vcl bench cvrl --set size=64"],
    "dedupe": ["vcl dedupe"],
    "recipes": ["vcl recipes quick > mine.yaml"],
    "demo": ["vcl demo", "vcl demo track"],
}


def format_epilog(verb: str) -> str:
    """Returns a verb's examples, each as a paragraph of its own."""
    return "\n\n".join(f"Example: {line}" for line in EXAMPLES[verb])
