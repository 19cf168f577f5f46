"""Starts the server, and stops it cleanly."""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from socket import socket
from types import FrameType

import uvicorn

from vclcli.data.store.prepared import PreparedData
from vclcli.inference.loading import open_model
from vclcli.inference.model import VideoModel
from vclcli.inference.search.searcher import Searcher, get_catalogue
from vclcli.support import workspace
from vclcli.support.errors import translate_os_errors
from vclcli.support.files import StrPath
from vclcli.support.outputs import check_output_files, resolve_output_file
from vclcli.support.temporary import temporary_folder
from vclcli.tasks.serve.address import Access, listen
from vclcli.tasks.serve.app import build_app
from vclcli.tasks.serve.labels import LabelFile
from vclcli.tasks.serve.library import Library
from vclcli.tasks.serve.recordings import Recordings

_MAX_CONNECTIONS = 500
_SHUTDOWN_SECONDS = 10


@dataclass(frozen=True)
class ServerInfo:
    """A server that is ready for clients.

    Attributes:
        url: The address of the page. The API lies below it, at `api/`.
        data: The prepared set or the folder of videos that is served.
        videos: The number of its videos.
        labels: The CSV file that labels are written to.
        needs_token: Whether clients must give the token.
    """

    url: str
    data: Path
    videos: int
    labels: Path
    needs_token: bool


@translate_os_errors
def serve(
    data: StrPath | None = None,
    checkpoint: StrPath | None = None,
    *,
    labels: StrPath | None = None,
    host: str = "127.0.0.1",
    port: int = 8765,
    token: str | None = None,
    allow_hosts: Sequence[str] = (),
    exact: bool = False,
    weights: StrPath | None = None,
    settings: Mapping[str, object] | None = None,
    device: str = "auto",
    on_ready: Callable[[ServerInfo], None] | None = None,
) -> None:
    """Serves a page and a JSON API with which to search, play and label videos, until Ctrl-C or SIGTERM.

    Args:
        data: The prepared set or the folder of videos. The default is the newest set in the workspace, or
            else the set that the model was trained on.
        checkpoint: A run or an export. The default is the newest run in the workspace.
        labels: The CSV file for labels. Those that it holds already are shown and kept. The default is a file
            in the workspace's folder `labels`, which is the same each time for the same videos.
        host: The address to listen on. Any but a loopback address needs `token`.
        port: The port to listen on. With 0, a free one is taken.
        token: A secret of 16 or more characters, which clients must then give.
        allow_hosts: Further names by which clients reach the server, such as a proxy's. They need `token`.
        exact: Whether to compare a query with every sample and every stretch. Otherwise a set of over 100,000
            samples or windows is searched through an approximate index.
        weights: Pretrained weights to use as they are in place of `checkpoint`, named as for `load`.
        settings: Recipe keys for `weights`, such as `{"size": 224}`.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
        on_ready: A function that is called once the index is loaded and clients are answered.
    """
    access = Access(host, token or "", [allow_hosts] if isinstance(allow_hosts, str) else allow_hosts)
    labels_path = resolve_output_file(labels, ".csv")
    check_output_files([labels_path], overwrite=True)
    with listen(host, port) as listener:  # A busy port is reported before the model takes its time to load.
        model = open_model(checkpoint, weights=weights, settings=settings, device=device)
        with open_library(model, data, labels_path, exact=exact) as library:
            server = Server(library, access, listener)
            if on_ready:
                on_ready(server.info)
            server.run([listener])


@contextmanager
def open_library(
    model: VideoModel, data: StrPath | None, labels: Path | None, *, exact: bool = False
) -> Iterator[Library]:
    """Opens a set for serving, with its index loaded. Uploads and excerpts are deleted afterwards."""
    with Searcher(model, data, exact=exact) as searcher, temporary_folder() as folder:
        prepared = get_catalogue(searcher).data
        recordings = Recordings(prepared)
        # The file is replaced at each change, which must not replace a link to it.
        label_file = LabelFile(Path(os.path.realpath(labels or _choose_labels_path(prepared))), recordings)
        label_file.check_writable()
        with closing(Library(model, searcher, recordings, label_file, folder)) as library:
            library.load_index()
            yield library


class Server(uvicorn.Server):
    """Answers the clients of a listening socket, from `run([listener])` until `should_exit` is set."""

    def __init__(self, library: Library, access: Access, listener: socket) -> None:
        port = listener.getsockname()[1]
        config = uvicorn.Config(
            build_app(library, access, port),
            lifespan="off",
            ws="none",
            log_config=None,  # Python then prints only warnings and errors, on stderr.
            access_log=False,
            proxy_headers=False,
            server_header=False,
            limit_concurrency=_MAX_CONNECTIONS,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        super().__init__(config)
        self._library = library
        self.info = ServerInfo(
            url=access.format_url(port),
            data=library.data.folder,
            videos=len(library.recordings),
            labels=library.labels.path,
            needs_token=bool(access.token),
        )

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Stops at a signal. Uvicorn would then raise it again, and so leave the temporary files behind."""
        self.force_exit = self.should_exit
        self.should_exit = True
        self._library.excerpts.stop()


def _choose_labels_path(data: PreparedData) -> Path:
    """Returns a path that a folder of videos shares with the sets that are prepared from it."""
    source = data.folder if data.source == "-" else Path(data.source)
    digest = hashlib.sha256(os.fsencode(source)).hexdigest()[:6]
    return workspace.home() / "labels" / f"{source.stem[:40]}-{digest}.csv"
