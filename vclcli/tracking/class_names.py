"""What vcl knows about the names of classes: which ones detectors confuse, and which one a user meant."""

from collections.abc import Collection, Sequence
from difflib import get_close_matches

from vclcli.support.errors import UsageError

PEOPLE = "person"

# Each family is named after its first member. The names are those of COCO, VOC, KITTI, BDD and VisDrone.
_FAMILIES = (
    (PEOPLE, "people", "pedestrian", "human", "man", "woman", "child", "rider", "cyclist"),
    ("car", "truck", "bus", "van", "vehicle", "suv", "pickup", "lorry", "taxi", "train", "tram"),
    ("bicycle", "bike", "motorcycle", "motorbike", "motor", "scooter", "moped"),
    ("dog", "cat", "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe"),
    ("airplane", "aeroplane", "bird", "kite", "drone"),
    ("backpack", "handbag", "suitcase", "bag"),
    ("chair", "couch", "sofa", "bench"),
    ("cup", "wine glass", "bottle", "vase", "bowl"),
    ("tv", "tvmonitor", "laptop"),
    ("cell phone", "remote"),
)
_FAMILY_OF_CLASS = {name: family[0] for family in _FAMILIES for name in family}

# Spelling alone would take "people" for "apple".
_SYNONYMS = {
    **dict.fromkeys(("people", "pedestrian", "human", "man", "men", "woman", "women", "child"), "person"),
    **dict.fromkeys(("vehicle", "automobile", "taxi"), "car"),
    **dict.fromkeys(("lorry", "van"), "truck"),
    "bike": "bicycle",
    "ball": "sports ball",
    "phone": "cell phone",
    "sofa": "couch",
}


def find_family(label: str) -> str:
    """Returns a name that is the same for classes that detectors confuse with each other."""
    return _FAMILY_OF_CLASS.get(label.casefold(), label.casefold())


def suggest_class(name: str, known: Collection[str]) -> str:
    """Returns a question that names the known class nearest to `name`, or "" if none is near."""
    spellings = {each.casefold(): each for each in known}
    spellings = {word: spellings[each] for word, each in _SYNONYMS.items() if each in spellings} | spellings
    closest = get_close_matches(name.casefold(), spellings, n=1)
    return f" Did you mean '{spellings[closest[0]]}'?" if closest else ""


def check_classes(classes: Sequence[str], known: Sequence[str], detector: str) -> None:
    """Refuses any of `classes` that is not among a detector's `known` ones, in any letter case."""
    folded = {name.casefold() for name in known}
    for name in classes:
        if name.casefold() not in folded:
            raise UsageError(
                f"--classes {name}: {detector} has no such class.{suggest_class(name, known)} Choose from: "
                f"{', '.join(known)}."
            )
