import numpy as np
import pytest

import vclcli
from tests.kit import videos
from vclcli.data.build.footage import open_footage


def write_scene(path, squares, brightness=1.0):
    """A fixed, noisy view at 4 fps. Each of `squares` is the side of a bright square for one frame."""
    rng = np.random.default_rng(0)
    background = next(videos.make_blob_frames(0, 1, 96, 96)) * 0.6
    frames = []
    for side in squares:
        frame = background.copy()
        frame[:side, :side] = 255
        frames.append((brightness * frame + rng.normal(0, 1, frame.shape)).clip(0, 255).astype(np.uint8))
    return videos.write_video(path, frames, rate=4, preset="ultrafast", qp="0")


def embed_and_count(weights, **settings):
    """Returns the vector of each second in `clips`, and the number of frames that the network saw."""
    model = vclcli.load(
        weights=weights, settings={"test_clips": 4, "read_size": 96, **settings}, device="cpu"
    )
    counts = []
    model.encoder.register_forward_hook(lambda _, __, features: counts.append(len(features)))
    model.embedder.eval_clips.batch_size = 3  # Batches then end in the middle of samples.
    data = open_footage("clips", model, segment=1)
    return model.embed_samples(data.samples()), sum(counts)


@pytest.mark.parametrize("brightness", [1.0, 0.25])
def test_only_frames_that_change_are_encoded(tmp_path, hf_folder, brightness):
    # After two still seconds, a speck appears. A large square follows in the last half of the fifth second.
    write_scene(tmp_path / "clips/a.mp4", [0] * 9 + [6] * 9 + [60] * 2, brightness)
    write_scene(tmp_path / "clips/b.mp4", [60] * 4, brightness)
    vectors, count = embed_and_count(hf_folder("siglip"))
    exact, all_frames = embed_and_count(hf_folder("siglip"), min_change=0)
    # They are the first frame, the speck, the square, and the other video.
    assert (count, all_frames) == (4, 24)
    assert np.array_equal(vectors[0], vectors[1])
    assert (vectors * exact).sum(axis=1).min() > 0.999
    assert embed_and_count(hf_folder("siglip"), precision="fp32")[1] == 24


def test_in_steady_motion_a_small_change_waits_for_the_next_segment(tmp_path, hf_folder):
    # In the second second, the square covers 0.4%, 10%, 19% and 35% of the picture. The third of those frames
    # adds less than 16%. The third second changes by less than 8%, and so does the last, which cannot wait.
    write_scene(tmp_path / "clips/a.mp4", [0] * 4 + [6, 30, 42, 57] + [60, 63, 63, 63] + [66, 69, 72, 75])
    assert embed_and_count(hf_folder("siglip"), min_change=0.08)[1] == 1 + 3 + 1 + 4


def test_a_short_clip_misses_no_change(tmp_path, hf_folder):
    write_scene(tmp_path / "clips/a.mp4", [0, 6, 12, 18])
    assert embed_and_count(hf_folder("siglip"))[1] == 4
