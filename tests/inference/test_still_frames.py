import numpy as np
import pytest

import vclcli
from tests.kit import videos
from vclcli.data.store.lookup import open_data


def write_scene(path, squares, brightness=1.0):
    """A fixed, noisy view at 4 fps. Each of `squares` is the side of a bright square for one frame."""
    rng = np.random.default_rng(0)
    background = next(videos.make_blob_frames(0, 1, 96, 96)) * 0.6
    frames = []
    for side in squares:
        frame = background.copy()
        frame[:side, :side] = 255
        frames.append((brightness * frame + rng.normal(0, 0.5, frame.shape)).clip(0, 255).astype(np.uint8))
    return videos.write_video(path, frames, rate=4)


def embed_and_count(folder, weights, **settings):
    """Returns the vector of each second, and the number of frames that the network saw."""
    model = vclcli.load(weights=weights, settings={"test_clips": 4, "read_size": 96, **settings})
    counts = []
    model.encoder.register_forward_hook(lambda _, __, features: counts.append(len(features)))
    model.embedder.eval_clips.batch_size = 3  # Batches then end in the middle of samples.
    samples = open_data(folder).samples()
    return model.embed_samples(samples), sum(counts)


@pytest.mark.parametrize("brightness", [1.0, 0.25])
def test_only_frames_that_change_are_encoded(tmp_path, hf_folder, brightness):
    # Two still seconds, a speck that appears in the third, and a large square in the last half of the fifth.
    write_scene(tmp_path / "clips/a.mp4", [0] * 9 + [6] * 9 + [60] * 2, brightness)
    write_scene(tmp_path / "clips/b.mp4", [60] * 4, brightness)
    data = vclcli.prepare("clips", segment=1).data
    vectors, count = embed_and_count(data, hf_folder("siglip"))
    exact, all_frames = embed_and_count(data, hf_folder("siglip"), min_change=0)
    # They are the first frame, the speck at the start of the fourth second, the square, and the other video.
    assert (count, all_frames) == (4, 24)
    assert np.array_equal(vectors[0], vectors[2])
    assert not np.array_equal(vectors[2], vectors[3])
    assert np.delete((vectors * exact).sum(axis=1), 2).min() > 0.999
    assert embed_and_count(data, hf_folder("siglip"), precision="fp32")[1] == 24


def test_each_further_frame_of_a_sample_must_change_more(tmp_path, hf_folder):
    # The square covers 0, 10%, 19% and 35% of the picture, so the third frame adds less than 16%.
    write_scene(tmp_path / "clips/a.mp4", [0, 30, 42, 57])
    assert embed_and_count(vclcli.prepare("clips").data, hf_folder("siglip"))[1] == 3
