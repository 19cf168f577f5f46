"""The routes of the JSON API. They turn a client's paths into stretches of the set before any other use."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import FileResponse

from vclcli.inference.search.searcher import Match
from vclcli.support.reporting import escape_control_chars
from vclcli.tasks.serve import schemas
from vclcli.tasks.serve.labels import Label
from vclcli.tasks.serve.library import Library
from vclcli.tasks.serve.recordings import Stretch

_CACHED = {"Cache-Control": "private, max-age=600"}
_FILE_BODY = {"required": True, "content": {"application/octet-stream": {}}}

router = APIRouter(prefix="/api")


async def _get_library(request: Request) -> Library:
    library: Library = request.app.state.library
    return library


_Library = Annotated[Library, Depends(_get_library)]
_QueriedStretch = Annotated[schemas.StretchIn, Query()]


@router.get("/info")
def get_info(library: _Library) -> schemas.Info:
    """Describes the set and the model."""
    return schemas.Info(
        data=escape_control_chars(library.data.folder),
        root=escape_control_chars(library.recordings.root),
        videos=len(library.recordings),
        longest=library.recordings.longest,
        model=escape_control_chars(library.model.path),
        abilities=sorted(library.model.abilities),
        labels=escape_control_chars(library.labels.path),
        commands=[escape_control_chars(command) for command in library.list_training_commands()],
    )


@router.post("/session", status_code=204)
async def open_session(request: Request, response: Response) -> None:
    """Gives a client that has sent the token a cookie, which it may send in place of the token."""
    is_https = request.headers.get("origin", "").startswith("https:")
    request.app.state.credentials.set_cookie(response, is_https=is_https)


@router.get("/videos")
def list_videos(library: _Library, wanted: Annotated[schemas.VideoFilter, Query()]) -> schemas.VideoPage:
    """Lists the videos, a page at a time."""
    recordings = library.recordings.select(wanted.name)
    page = [each.cut(None, None) for each in recordings[wanted.offset : wanted.offset + wanted.k]]
    videos = [schemas.StretchOut(**_describe(library, stretch)) for stretch in page]
    return schemas.VideoPage(total=len(recordings), videos=videos)


@router.get("/video")
def get_video(library: _Library, path: Annotated[str, Query(max_length=4096)]) -> schemas.VideoOut:
    """Describes one video."""
    recording = library.recordings.get(path)
    whole = recording.cut(None, None)
    header = library.recordings.read_header(path)
    return schemas.VideoOut(
        **_describe(library, whole),
        split=recording.split,
        width=header.source.width,
        height=header.source.height,
        spans=header.gaps.split(whole.start, whole.end),
    )


@router.post("/search")
def search(library: _Library, query: schemas.Search) -> list[schemas.MatchOut]:
    """Searches by words, by stretches of the set, or by both. The examples themselves are not returned."""
    like, unlike = ([_resolve(library, each) for each in examples] for examples in (query.like, query.unlike))
    return [_describe_match(library, match) for match in library.search(query.text, like, unlike, query)]


@router.post("/upload", max_body_size=schemas.MAX_UPLOAD_BYTES, openapi_extra={"requestBody": _FILE_BODY})
async def search_by_upload(
    library: _Library, query: Annotated[schemas.UploadSearch, Query()], request: Request
) -> list[schemas.MatchOut]:
    """Searches by the photo or the clip that is the request's body. The file is deleted afterwards."""
    matches = await library.search_by_upload(query.name, request.stream(), query)
    return [_describe_match(library, match) for match in matches]


@router.get("/thumbnail", response_class=Response, responses={200: {"content": {"image/webp": {}}}})
async def get_thumbnail(library: _Library, stretch: _QueriedStretch) -> Response:
    """Returns a small, looping WebP of a stretch."""
    picture = await library.thumbnails.get(_resolve(library, stretch))
    return Response(picture, media_type="image/webp", headers=_CACHED)


@router.get("/excerpt", response_class=Response, responses={200: {"content": {"video/mp4": {}}}})
async def get_excerpt(library: _Library, stretch: _QueriedStretch) -> Response:
    """Returns up to a minute of the source as H.264 with its sound. It takes Range requests."""
    path = await library.excerpts.get(_resolve(library, stretch))
    return FileResponse(path, media_type="video/mp4", headers=_CACHED)


@router.get("/labels")
def list_labels(library: _Library) -> list[schemas.LabelOut]:
    """Lists the labels in the labels file, in its order."""
    return _describe_labels(library, library.labels.read())


@router.post("/labels")
def change_labels(library: _Library, change: schemas.LabelChange) -> schemas.LabelChangeOut:
    """Removes and adds labels. It answers once the file is on the disk."""
    add, remove = (
        [Label(_resolve(library, each), each.label) for each in labels]
        for labels in (change.add, change.remove)
    )
    done = library.labels.change(add, remove)
    return schemas.LabelChangeOut(
        added=_describe_labels(library, done.added), removed=_describe_labels(library, done.removed)
    )


@router.post("/proposals")
def propose(library: _Library, wanted: schemas.ProposalRequest) -> list[schemas.StretchOut]:
    """Returns the stretches that are most worth labelling next, given the labels file."""
    skipped = [_resolve(library, each) for each in wanted.skip]
    stretches = library.proposer.propose(wanted.k, wanted.seconds, library.labels.read(), skipped)
    return [schemas.StretchOut(**_describe(library, stretch)) for stretch in stretches]


def _resolve(library: Library, named: schemas.StretchIn) -> Stretch:
    return library.recordings.resolve(named.path, named.start, named.end)


def _describe(library: Library, stretch: Stretch) -> dict[str, Any]:
    path, start, end = stretch
    name = library.recordings.get_name(path)
    return {"path": escape_control_chars(path), "name": name, "start": start, "end": end}


def _describe_match(library: Library, match: Match) -> schemas.MatchOut:
    stretch = library.recordings.get(match.path).cut(match.start, match.end)
    label = escape_control_chars(match.label)
    return schemas.MatchOut(**_describe(library, stretch), score=match.score, label=label, split=match.split)


def _describe_labels(library: Library, labels: list[Label]) -> list[schemas.LabelOut]:
    return [schemas.LabelOut(**_describe(library, stretch), label=name) for stretch, name in labels]
