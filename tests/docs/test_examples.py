"""Runs every command and Python example of the README and the manual, on stand-ins for their files."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import torch
import typer
from PIL import Image

import vclcli
from tests.kit import recordings, tracks, videos
from tests.kit.sounds import AudioStream, tone, write_wav
from vclcli.cli.examples import EXAMPLES
from vclcli.cli.main import app
from vclcli.core.backbones.image_models import build_timm_model
from vclcli.training.pretrained import from_timm
from vclcli.training.recipes.files import find_recipe
from vclcli.training.recipes.run_settings import RunSettings
from vclcli.training.recipes.schema import resolve_recipe

ROOT = Path(__file__).parents[2]
BLOCKS = {
    str(path.relative_to(ROOT)): re.findall(r"```(sh|python)\n(.*?)```", path.read_text("utf-8"), re.DOTALL)
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
}
# Only checked as calls: they need a GPU, a published set or the network, or have tests of their own.
NOT_RUN = re.compile(
    r"--paper|--devices|--no-python|srun|vcl demo|--install-completion|--version|track street|r3d_18\.pth"
    r"|MOT17|oxts|UCF-101|ucf101|hmdb51|k400|hf:|--sweep|--table|vcl serve"
    r"|pretrain ground|--checkpoint \S*ground"
)


def calls(text):
    """Each line, with the words after one `vcl` in it."""
    for line in text.replace("\\\n", "").splitlines():
        for part in re.split(r"&&|\|", line.partition(" #")[0]):
            if found := re.search(r"(?:^|\s)vcl (.*)", part):
                yield line, shlex.split(found[1])


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    root = tmp_path_factory.mktemp("stand-ins")
    for number in range(8):
        path = root / f"my-videos/{'ab'[number % 2]}/{number}.mp4"
        videos.write_video(
            path, videos.make_blob_frames(number, 40), sound=AudioStream(tone(200 + 90 * number, 1.6))
        )
        path.with_suffix(".srt").write_text(f"1\n00:00:00,000 --> 00:00:01,500\na dog, number {number}\n")
    for name in ("videos", "concerts"):
        shutil.copytree(root / "my-videos", root / name)
    for number in range(8):
        path = root / f"demo/videos/{('rise', 'fall')[number % 2]}/{number:03}.mp4"
        videos.write_video(path, videos.make_blob_frames(number, 40))
    for name in ("clip", "long", "concert", "street", "new/one", "more-clips/one"):
        videos.write_video(
            root / f"{name}.mp4", videos.make_blob_frames(9, 40, 256, 192), sound=AudioStream(tone(440, 1.6))
        )
    (root / "list.csv").write_text("path,label\nvideos/a/0.mp4,calm\nvideos/b/1.mp4,busy\n")
    for day, start, split in (("monday", 12, "train"), ("tuesday", 21, "test")):
        recordings.write_recording(root / f"recordings/{day}.mp4", [(start, start + 4, "fall")], seconds=32)
        with (root / "falls.csv").open("a") as listed:
            listed.write(f"recordings/{day}.mp4,{start},{start + 4},fall,{split}\n")
    for name in ("bark", "solo"):
        write_wav(root / f"{name}.wav", tone(300, 1))
    Image.fromarray(videos.make_quadrant_frame()).save(root / "band.jpg")
    tracks.write_rows(root / "det.txt", tracks.make_crossing_boxes())
    for name in ("DATA", "labelled", "new-camera"):
        data = vclcli.prepare(root / "my-videos", root / name).data
    vclcli.prepare(root / "my-videos", root / "vcl-work/data/my-videos")
    for name in ("pretrained-run", "supervised-run", "vcl-work/runs/quick"):
        vclcli.pretrain("cvrl", data, root / name, steps=1)  # its small backbone is the quickest to export
    return root


@pytest.mark.parametrize("page", [page for page, blocks in BLOCKS.items() if blocks])
def test_the_examples_of_a_page_work_in_their_order(vcl, monkeypatch, tmp_path, stand_ins, page):
    shutil.copytree(stand_ins, tmp_path, dirs_exist_ok=True)
    monkeypatch.setattr(RunSettings, "compute_max_steps", lambda *_: 1)
    monkeypatch.setattr(from_timm, "build_timm_model", lambda *given, **_: build_timm_model(*given))
    torch.manual_seed(0)
    namespace = {}
    for language, code in BLOCKS[page]:
        if language == "python":
            exec(code, namespace)
        else:
            run_commands(vcl, code)


def run_commands(vcl, text):
    for line, words in calls(text):
        words, saved = (words[:-2], words[-1]) if ">" in words else (words, None)
        if NOT_RUN.search(line):
            assert_is_a_right_call(words)
            continue
        ended = vcl(*words, stdin=b"new/one.mp4")
        assert ended.exit_code == 0, f"{line}\n{ended.stderr}"
        if saved:
            Path(saved).write_text(ended.stdout)


@pytest.mark.parametrize("verb", EXAMPLES)
def test_the_examples_in_the_help_are_right_calls(verb):
    for _, words in calls("\n".join(EXAMPLES[verb])):
        assert words[0] == verb
        assert_is_a_right_call(words[:-2] if ">" in words else words)


def assert_is_a_right_call(words):
    group = typer.main.get_command(app)
    if words[0].startswith("-"):
        assert any(words[0] in parameter.opts for parameter in group.params)
        return
    given = group.commands[words[0]].make_context(words[0], words[1:]).params
    if words[0] in ("pretrain", "finetune"):
        default = "quick" if words[0] == "pretrain" else "linear" if given["linear"] else "finetune"
        changes = dict(each.split("=") for each in given["settings"] or ())
        for file in map(find_recipe, given.get("recipes") or [given.get("recipe") or default]):
            resolve_recipe(file.name, file.values(), file.path, changes | {"paper": given["paper"]})
