"""A recipe looks at the footage, chooses what suits it, and says so."""

import numpy as np
import pytest

import vclcli
from tests.kit import videos
from tests.kit.footage import make_mouth, make_speck_frames, prepare_footage
from vclcli.data.store.prepared import PreparedData
from vclcli.data.survey import survey_footage
from vclcli.training.recipes.choice import choose_small_network

ONE_STEP = ("--steps", 1, "--device", "cpu", "--out", "run")


def choose(data):
    return choose_small_network(survey_footage(PreparedData.open(data).samples("train")))


@pytest.fixture(scope="module")
def talking(tmp_path_factory):
    return prepare_footage(tmp_path_factory.mktemp("talking"), *zip(*map(make_mouth, range(12)), strict=True))


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    clips = [videos.make_blob_frames(0, 150, motion=number) for number in range(2)]
    return prepare_footage(tmp_path_factory.mktemp("recordings"), clips, segment=2)


@pytest.mark.parametrize(
    ("make_frames", "backbone", "finding"),
    [
        (lambda number: videos.make_drifting_frames(number, 50), "two_stream", "cameras move"),
        (videos.make_blob_frames, "two_stream", "the scenes vary"),
        (lambda number: videos.make_blob_frames(number % 2, motion=number), "motion", "scenes come again"),
    ],
)
def test_the_scene_counts_unless_it_hosts_several_videos(tmp_path, make_frames, backbone, finding):
    choice = choose(prepare_footage(tmp_path, map(make_frames, range(6))))
    assert choice.values["backbone"] == backbone
    assert finding in " ".join(choice.findings)


def test_sound_is_used_only_where_it_follows_the_picture(tmp_path, talking):
    assert choose(talking).pairs == "sound"
    clips, sounds = zip(*map(make_mouth, range(12)), strict=True)
    dubbed = choose(prepare_footage(tmp_path, clips, sounds[1:] + sounds[:1]))
    assert dubbed.pairs == "motion"
    assert "the sound does not follow the picture" in dubbed.findings


def test_dark_footage_is_brightened(tmp_path, data):
    dark = [videos.make_tinted_frames("green", seed, brightness=0.2) for seed in range(4)]
    choice = choose(prepare_footage(tmp_path, dark))
    assert (choice.pairs, choice.values["view"]) == ("motion", "brightened")
    assert choose(data).values["view"] == "rgb"


def test_small_things_get_more_pixels(tmp_path, data):
    assert choose(prepare_footage(tmp_path, map(make_speck_frames, range(4)))).values["size"] == 64
    assert int(choose(data).values["size"]) == 32


@pytest.mark.parametrize(
    ("rate", "count", "fps"),
    [(25, 50, 8.33), (5, 10, 5), (25, 15, 15), (0.5, 12, 0.5)],
    ids=["ordinary", "few frames a second", "short", "time-lapse"],
)
def test_the_frame_rate_follows_the_footage(tmp_path, rate, count, fps):
    clips = [videos.make_drifting_frames(seed, count) for seed in range(4)]
    assert choose(prepare_footage(tmp_path, clips, rate=rate)).values["fps"] == pytest.approx(fps, abs=0.05)


def test_fast_motion_doubles_the_frame_rate(tmp_path):
    clips = [videos.make_blob_frames(seed, 200) for seed in range(4)]
    assert choose(prepare_footage(tmp_path, clips, rate=100)).values["fps"] == 16.66


@pytest.mark.parametrize(("count", "level"), [(1, 200), (25, 200), (25, 0)])
def test_footage_in_which_nothing_moves_is_told_apart_by_its_looks(vcl, tmp_path, count, level):
    pictures = [next(videos.make_blob_frames(seed)) * (level / 255) for seed in range(3)]
    stills = prepare_footage(
        tmp_path, [[each.astype(np.uint8)] * (count + n) for n, each in enumerate(pictures)]
    )
    assert "nothing moves" in vcl("pretrain", "--data", stills, *ONE_STEP).stderr
    assert vclcli.info("run").settings["backbone"] == "two_stream"


def test_the_default_recipe_says_what_it_chose_and_resumes(vcl, talking):
    said = " ".join(vcl("pretrain", "--data", talking, *ONE_STEP, "--set", "frames=10").stderr.split())
    assert "the sound follows the picture" in said
    assert "backbone=timeline view=rgb frames=10 fps=25" in said
    assert vclcli.info("run").settings["method"] == "sync"
    assert vclcli.pretrain(data=talking, out="run", steps=2, resume=True).steps == 2


def test_a_key_of_the_default_method_keeps_that_method(vcl, talking):
    assert vcl("pretrain", "--data", talking, *ONE_STEP, "--set", "encoder=bank").exit_code == 0
    assert vclcli.info("run").settings["method"] == "instance"


def test_adapt_chooses_its_pairs_unless_told_and_its_stored_recipe_repeats_the_choice(recordings, needs):
    def adapt(recipe="adapt", **settings):
        return vclcli.pretrain(recipe, recordings, settings=needs("adapt") | settings, steps=1).run

    run = adapt(size=32, read_size=32, time_order=2)
    chosen = vclcli.info(run).settings
    keys = ("pairs", "motion_network", "image_weight", "time_order")
    assert [chosen[key] for key in keys] == ["moments", "activity", 0, 2]
    assert vclcli.info(adapt(run / "recipe.yaml")).settings == chosen
    told = vclcli.info(adapt(pairs="videos")).settings
    assert [told[key] for key in keys] == ["videos", "motion", 1, 0]


def test_what_is_edited_in_a_copy_of_adapt_wins_over_the_choice(tmp_path, recordings, needs):
    text = vclcli.recipes("adapt")[0].text.replace("temperature: 0.4", "temperature: 0.25")
    (tmp_path / "mine.yaml").write_text(text.replace("pairs: auto", "pairs: moments"))
    run = vclcli.pretrain("mine.yaml", recordings, settings=needs("adapt"), steps=1).run
    assert [vclcli.info(run).settings[key] for key in ("temperature", "motion_network")] == [0.25, "activity"]


def test_a_larger_network_is_only_for_varied_scenes_and_still_follows_the_footage(tmp_path, recordings):
    specks = PreparedData.open(prepare_footage(tmp_path, map(make_speck_frames, range(4)))).samples("train")
    assert choose_small_network(survey_footage(specks), "videos", {"size": 48}).values["size"] == 64
    assert choose_small_network(survey_footage(specks), "videos", {"size": 112}).values["size"] == 112
    long = survey_footage(PreparedData.open(recordings).samples("train"))
    assert choose_small_network(long, None, {"backbone": "r3d_18"}).values["backbone"] == "activity"


def test_what_was_chosen_can_be_drawn(vcl, recordings, needs):
    run = vclcli.pretrain(data=recordings, steps=1).run
    assert vcl("visualize", "kernels", "--checkpoint", run, "--out", "kernels.png").exit_code == 0
    flags = [f"--set={key}={value}" for key, value in needs("adapt").items()]
    views = vcl("visualize", "views", "--recipe", "adapt", "--data", recordings, "--out", "v.png", *flags)
    assert (views.exit_code, "pairs=moments" in views.stderr) == (0, True)


def test_sound_pairs_are_refused_on_silent_footage(vcl, recordings):
    vcl("pretrain", "sync", "--data", recordings, *ONE_STEP).assert_fails(2, "samples with audio")


@pytest.mark.parametrize(("name", "pairs"), [("grid", "sound"), ("room", "moments"), ("av-clips", "videos")])
def test_real_footage_gets_the_pairs_that_suit_it(tmp_path, real_data, name, pairs):
    paths = sorted((real_data / name).rglob("*.mp4"))[: 2 if name == "room" else 16]
    (tmp_path / "list.csv").write_text("path,split\n" + "".join(f"{path},train\n" for path in paths))
    assert choose(vclcli.prepare("list.csv").data).pairs == pairs
