"""The JSON that the API takes and returns, with the limits on it. The OpenAPI description is made of this."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

MAX_RESULTS = 500
MAX_PROPOSALS = 50
MAX_EXAMPLES = 50
MAX_EXAMPLE_SECONDS = 120  # The time of a search grows with the length of what it looks for.
MAX_STRETCHES = 1000
MAX_JSON_BYTES = 2**20
MAX_UPLOAD_BYTES = 200 * 2**20

_Seconds = Annotated[float, Field(ge=0, le=1e9)]


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class StretchIn(_Request):
    """A part of a video of the set, or all of it. Other fields are ignored, so a result can be sent back."""

    model_config = ConfigDict(extra="ignore")

    path: str = Field(max_length=4096, description="The video's path, exactly as a result gives it.")
    start: _Seconds | None = Field(default=None, description="In seconds. The default is the video's start.")
    end: _Seconds | None = Field(default=None, description="In seconds. The default is the video's end.")


class LabelIn(StretchIn):
    """A stretch and its class."""

    label: str = Field(max_length=200)


class SearchOptions(_Request):
    """What a search returns, whatever its query."""

    k: int = Field(default=24, ge=1, le=MAX_RESULTS, description="The number of results.")
    per_video: int | None = Field(default=None, ge=1, description="The most results from any one video.")
    min_score: float | None = Field(
        default=None, ge=-1, le=1, description="The least similarity of a result."
    )
    where: list[Annotated[str, Field(max_length=300)]] = Field(
        default=[],
        max_length=10,
        description="Conditions on `path`, `label` and `split`, as for `retrieve --where`.",
    )


class Search(SearchOptions):
    """One query, which is made of words, of examples, or of both."""

    text: str = Field(default="", max_length=1000, description="A sentence. The model must know text.")
    like: list[StretchIn] = Field(
        default=[], max_length=MAX_EXAMPLES, description="Examples of what is wanted."
    )
    unlike: list[StretchIn] = Field(
        default=[], max_length=MAX_EXAMPLES, description="Examples of what is not."
    )


class UploadSearch(SearchOptions):
    """A search by the photo or the clip in the body of the request."""

    name: str = Field(max_length=1000, description="The file's name. Only its suffix is used.")


class VideoFilter(_Request):
    """A page of the list of videos."""

    name: str = Field(
        default="", max_length=300, description="A text that the names must hold, in any letter case."
    )
    offset: int = Field(default=0, ge=0, le=10**9, description="The number of videos to pass over.")
    k: int = Field(default=24, ge=1, le=MAX_RESULTS, description="The number of videos to return.")


class ProposalRequest(_Request):
    """A request for what is most worth labelling next."""

    k: int = Field(default=6, ge=1, le=MAX_PROPOSALS, description="The number of proposals.")
    seconds: float = Field(
        default=3, ge=0.5, le=60, description="The length of a stretch of a long recording."
    )
    skip: list[StretchIn] = Field(
        default=[], max_length=MAX_STRETCHES, description="Proposals that were passed over."
    )


class LabelChange(_Request):
    """Labels to remove and to add, in one step. An added label replaces those of its very stretch."""

    add: list[LabelIn] = Field(default=[], max_length=MAX_STRETCHES)
    remove: list[LabelIn] = Field(default=[], max_length=MAX_STRETCHES)


class StretchOut(BaseModel):
    """A part of a video of the set, or all of it."""

    path: str = Field(description="The video's path on the server.")
    name: str = Field(description="Its path below the folder that holds all the videos.")
    start: float = Field(description="In seconds.")
    end: float = Field(description="In seconds.")


class LabelOut(StretchOut):
    """A stretch and its class."""

    label: str


class MatchOut(StretchOut):
    """A result of a search."""

    score: float = Field(description="The cosine similarity to the query, from -1 to 1.")
    label: str = Field(description="The label that the set has there, which is not that of the labels file.")
    split: str


class VideoOut(StretchOut):
    """One video."""

    split: str
    width: int = Field(description="The source's width in pixels.")
    height: int = Field(description="The source's height in pixels.")
    spans: list[tuple[float, float]] = Field(description="Its parts that have pictures, in seconds.")


class VideoPage(BaseModel):
    """Some of the videos whose names match."""

    total: int = Field(description="The number of all that match.")
    videos: list[StretchOut]


class LabelChangeOut(BaseModel):
    """What a change has done. To undo it, send `removed` as `add`, and `added` as `remove`."""

    added: list[LabelOut]
    removed: list[LabelOut]


class Info(BaseModel):
    """The set, the model and the limits."""

    data: str = Field(description="The prepared set or the folder of videos.")
    root: str = Field(description="The folder that holds all the videos.")
    videos: int
    longest: float = Field(description="The length of the longest video, in seconds.")
    model: str
    abilities: list[str] = Field(description="Words need `text` among these, and photos need `image`.")
    labels: str = Field(description="The CSV file that labels are written to.")
    commands: list[str] = Field(description="The shell commands that prepare the labels and train on them.")
    max_results: int = MAX_RESULTS
    max_example_seconds: int = MAX_EXAMPLE_SECONDS
    max_upload_bytes: int = MAX_UPLOAD_BYTES


class Error(BaseModel):
    """Why a request has failed."""

    detail: str = Field(description="The cause and the fix.")
