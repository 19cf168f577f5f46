"""A photo is a query for a model that reads single frames."""

import base64
import io
from pathlib import Path

import numpy as np
import pytest
from bs4 import BeautifulSoup
from PIL import ExifTags, Image

import vclcli
from tests.kit import videos
from tests.kit.frozen import list_frame_model_flags, load_sampling_model
from tests.kit.sounds import tone, write_wav
from vclcli.data.build.footage import open_footage
from vclcli.tasks.plots.pages import encode_thumbnail

PICTURE = Image.fromarray(videos.make_quadrant_frame())


def open_thumbnail(encoded):
    return Image.open(io.BytesIO(base64.b64decode(encoded.removeprefix("data:image/webp;base64,"))))


def write_photos(folder):
    folder.mkdir()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for name in ("turned.JPG", "turned.png", "turned.webp"):
        PICTURE.transpose(Image.Transpose.ROTATE_90).save(folder / name, exif=exif)
    PICTURE.convert("CMYK").save(folder / "cmyk.jpg")
    PICTURE.convert("L").save(folder / "grey.jpeg")
    cut_out = np.array(PICTURE.convert("RGBA"))
    cut_out[24:, 32:] = 0  # The white corner becomes transparent black.
    Image.fromarray(cut_out).save(folder / "alpha.png")
    Image.fromarray(cut_out).save(folder / "alpha.webp", lossless=True)
    Image.fromarray(cut_out).quantize().save(folder / "palette.png")
    return sorted(f"{folder}/{path.name}" for path in folder.iterdir())


def test_photos_of_every_kind_are_upright_and_have_no_times(vcl, tmp_path, needs):
    names = write_photos(Path("photos"))
    videos.write_videos(tmp_path / "videos", "1.mp4", "2.mp4")
    videos.write_video(tmp_path / "videos/same.mp4", [np.asarray(PICTURE)] * 5)
    command = ("retrieve", "--data", "videos", *list_frame_model_flags(needs), "--k", 1)
    result = vcl(*command, "--query", "photos", "--html", "page.html")
    assert [line for line in result.stdout.splitlines() if "Query" in line] == [
        f"Query: {name}" for name in names
    ]

    for row in BeautifulSoup(Path("page.html").read_text(), "html.parser").select("section"):
        query, match = row.select("figure")
        assert "0:00" not in query.text
        picture = np.asarray(open_thumbnail(query.img["src"]).convert("RGB"))
        assert picture.shape == (48, 64, 3), query["title"]
        if "grey" not in query["title"]:
            assert videos.read_quadrant_colours(picture.transpose(2, 0, 1)) == "RGBW", query["title"]
            assert "same.mp4" in match.text


def test_a_model_of_motion_refuses_a_photo_unless_it_has_audio(vcl, data, run):
    PICTURE.save("photo.jpg")
    vcl("retrieve", "--data", data, "--checkpoint", run, "--query", "photo.jpg").assert_fails(
        2, "still image"
    )
    with vclcli.Searcher(vclcli.load(run), data) as searcher:
        with pytest.raises(vclcli.UsageError, match="still image"):
            searcher.query("photo.jpg")
        write_wav(Path("photo.wav"), tone(300, 1))
        assert searcher.query("photo.jpg")[0].query_end == 1


def test_the_thumbnail_of_a_sampled_entry_steps_through_its_pictures(tmp_path, needs):
    path = videos.write_video(tmp_path / "a.mp4", videos.make_numbered_frames(60), rate=5)
    _, second = open_footage(path, load_sampling_model(needs("adapt")["weights"]), segment=6).samples()
    thumbnail = open_thumbnail(encode_thumbnail(second))
    pictures = []
    for number in range(thumbnail.n_frames):
        thumbnail.seek(number)
        pictures.append(np.asarray(thumbnail.convert("RGB")))
    assert videos.read_frame_numbers(np.stack(pictures)) == [37, 52]
