"""The flags of the verbs that read a prepared set or a plain folder of videos."""

from pathlib import Path
from typing import Annotated

from typer import Option

FootageOption = Annotated[
    Path | None,
    Option(
        help="Use this folder of videos, or this set that `vcl prepare` wrote.", show_default="the newest set"
    ),
]
AtOption = Annotated[
    str | None,
    Option(metavar="START-END", help="Use only this stretch of the input, as in --at 1:20-1:26."),
]
ExactOption = Annotated[
    bool,
    Option(
        "--exact",
        help="Compare a query with every sample and stretch. Otherwise a large set's search is approximate.",
    ),
]
WhereOption = Annotated[
    list[str] | None,
    Option(
        metavar="FIELD=PATTERN",
        help="Keep only the videos whose path, label or split matches, as in --where label=dog or --where "
        "'path!=2024/*'. Repeat the flag for more conditions.",
    ),
]
