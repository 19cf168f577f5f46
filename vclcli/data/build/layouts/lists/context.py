"""What the reader of a list knows beyond the file: the user's flags, and the videos that are there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from vclcli.data.build.layouts.lists.names import LIST_VOCABULARY
from vclcli.support.errors import VclError, require
from vclcli.support.tables import ColumnChoices


@dataclass(frozen=True)
class ListContext:
    """The surroundings in which a list is read.

    Attributes:
        choices: What the user said about the columns.
        frame_rate: The rate at which the list counts frames, if the user gave it as `--column fps=NUMBER`.
        wants_labels: Whether the set takes labels. If not, it does not matter which column holds them.
        exists: Returns whether a name is that of a video.
        only_video: The name of the source's video if it has just one, and else an empty string.
        extra_columns: The headings of further columns, in lower case, whose cells each row is to keep.
        on_bad_row: If it is given, it takes the error of a faulty row, and the other rows are still read.
    """

    choices: ColumnChoices = field(default_factory=ColumnChoices)
    frame_rate: float | None = None
    wants_labels: bool = True
    exists: Callable[[str], bool] = lambda _: False
    only_video: str = ""
    extra_columns: tuple[str, ...] = ()
    on_bad_row: Callable[[VclError], None] | None = None

    @classmethod
    def from_flags(cls, column: Sequence[str], labels: bool) -> "ListContext":
        """Parses the values of `--column` and `--labels`."""
        choices = ColumnChoices.parse(column, LIST_VOCABULARY)
        for choice in choices.named:
            if choice.meaning == "fps" and choice.column.replace(".", "", 1).isdecimal():
                require(float(choice.column) > 0, "--column fps= must be above 0.")
                others = tuple(other for other in choices.named if other != choice)
                return cls(replace(choices, named=others), float(choice.column), labels)
        return cls(choices, None, labels)

    def reject_row(self, error: VclError) -> None:
        """Raises the error of a faulty row, unless such rows are to be skipped."""
        if self.on_bad_row is None:
            raise error
        self.on_bad_row(error)

    def find_described_video(self, path: Path) -> str:
        """Returns the name of the video that a file of annotations is about, when its rows name none."""
        if self.exists(path.stem):
            return path.stem
        if self.only_video:
            return self.only_video
        raise VclError(
            f"{path}: it does not say which video it is about. Give it the name of its video, or run "
            f"`vcl prepare VIDEO --splits {path.name}`. If a column names videos, add --column path=COLUMN."
        )
