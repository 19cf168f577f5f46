"""An index carries on after a kill. Run as a script, this is a command that saves often and then stalls."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import vclcli
from tests.kit.commands import wait_for
from tests.kit.frozen import FRAME_SETTINGS
from vclcli.inference.search import index, journal
from vclcli.training import eval_clips


def test_a_killed_command_leaves_its_vectors(monkeypatch, library, needs):
    weights = needs("adapt")["weights"]
    environment = {"PYTHONPATH": str(Path(__file__).parents[3]), "OMP_NUM_THREADS": "1"}
    with subprocess.Popen([sys.executable, __file__, library, weights], env=environment) as process:
        try:
            wait_for(lambda: Path("stalled").exists() or process.poll() is not None)
        finally:
            process.kill()

    embedded = []
    embed_samples = vclcli.VideoModel.embed_samples

    def count_samples(model, samples, *others):
        embedded.append(len(samples))
        return embed_samples(model, samples, *others)

    monkeypatch.setattr(vclcli.VideoModel, "embed_samples", count_samples)
    resumed = vclcli.embed(library, weights=weights, settings=FRAME_SETTINGS).vectors
    assert embedded == [7]
    assert not list(Path("vcl-work/indexes").glob("*.parts"))

    (path,) = Path("vcl-work/indexes").glob("*.npz")
    path.unlink()
    assert np.allclose(
        resumed, vclcli.embed(library, weights=weights, settings=FRAME_SETTINGS).vectors, atol=1e-5
    )


def test_chunks_keep_the_segments_of_a_video_together(monkeypatch):
    monkeypatch.setattr(index, "_CHUNK_SAMPLES", 3)
    chunks = index._split_between_videos(np.arange(10), np.array([0, 0, 1, 1, 1, 1, 1, 2, 3, 3]))
    assert [chunk.tolist() for chunk in chunks] == [[0, 1], [2, 3, 4, 5, 6, 7], [8, 9]]


def _main():
    save = journal.JournalWriter.__call__

    def save_and_stall(writer, samples, num_done, fetch_sums):
        save(writer, samples, num_done, fetch_sums)
        if num_done >= 5:
            Path("stalled").touch()
            time.sleep(120)

    journal.SAVE_INTERVAL_SECONDS = 0
    journal.JournalWriter.__call__ = save_and_stall
    eval_clips._CPU_PIXELS_PER_BATCH = 3 * 32**2  # A batch of three clips ends in the middle of a sample.
    vclcli.embed(sys.argv[1], weights=sys.argv[2], settings=FRAME_SETTINGS, device="cpu")


if __name__ == "__main__":
    _main()
