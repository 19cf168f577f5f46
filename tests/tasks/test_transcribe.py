"""`prepare --transcribe`. Most tests replace the two networks by stand-ins, to which a tone is a word."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError
from scipy.signal import resample_poly

import vclcli
from tests.kit import videos
from tests.kit.commands import TINY_FLAGS
from tests.kit.sounds import SAMPLE_RATE, AudioStream, estimate_pitch, silence, tone
from vclcli.data.store.prepared import PreparedData
from vclcli.inference.speech import transcriber, whisper
from vclcli.inference.speech.phrases import Phrase
from vclcli.media.audio import decode_audio

SUBTITLES = "1\n00:00:00,000 --> 00:00:01,000\nwritten by hand\n"


def find_tones(waveform):
    loud = np.flatnonzero(np.abs(waveform) > 0.1) / 16_000
    return [(run[0], run[-1]) for run in np.split(loud, np.flatnonzero(np.diff(loud) > 0.2) + 1) if len(run)]


class ToneDetector:
    def find_utterances(self, blocks, start):
        return [(start + first, start + last) for first, last in find_tones(np.concatenate(list(blocks)))]


class ToneReader:
    """Names the pitch of the first two tones of a passage, and then stops early, as Whisper may."""

    def __init__(self):
        self.loaded = []
        self.fatal_text = None

    def load(self, name, device):
        self.loaded.append(name)
        return self

    def read(self, passages):
        assert all(len(passage) <= 30 * 16_000 for passage in passages)
        return [[self.name(passage, *span) for span in find_tones(passage)[:2]] for passage in passages]

    def name(self, passage, start, end):
        pitch = estimate_pitch(passage[round(start * 16_000) : round(end * 16_000)])
        text = f"pitch {100 * round(pitch / 100)}"
        if text == self.fatal_text:
            raise SystemExit(137)
        return Phrase(start, end, text, -0.1)


@pytest.fixture
def reader(monkeypatch):
    reader = ToneReader()
    monkeypatch.setattr(transcriber, "VoiceDetector", ToneDetector)
    monkeypatch.setattr(whisper, "Whisper", reader.load)
    return reader


def film(name, *parts, start=0):
    sound = AudioStream(np.concatenate(parts), start)
    frames = videos.make_numbered_frames(round(2 * (start + len(sound.waveform) / SAMPLE_RATE)))
    return videos.write_video(Path("videos", name), frames, rate=2, sound=sound)


def read_cues(folder="set"):
    data = PreparedData.open(Path(folder))
    return {Path(path).stem: data.texts[key] for path, key in zip(data.paths, data.entry_keys, strict=True)}


def cue(start, end, text):
    return pytest.approx(start, abs=0.1), pytest.approx(end, abs=0.1), text


def test_only_videos_without_text_are_transcribed_and_mil_nce_learns_from_them(vcl, reader):
    film("a.mp4", silence(1), tone(300, 1))
    film("b.mp4", tone(400, 1), silence(1))
    film("mute.mp4", tone(500, 2, volume=0.01))
    film("listed.mp4", tone(600, 2))
    film("sidecar.mp4", tone(700, 2)).with_suffix(".srt").write_text(SUBTITLES)
    Path("videos/list.csv").write_text(
        "path,caption\na.mp4,\nb.mp4,\nmute.mp4,\nlisted.mp4,from the list\nsidecar.mp4,\n"
    )
    sources = {path: path.read_bytes() for path in Path("videos").iterdir()}
    result = vcl("prepare", "videos/list.csv", "--out", "set", "--transcribe", "--json").json
    counts = [result[key] for key in ("transcribed", "with_transcript", "without_speech", "with_text")]
    assert (counts, result["transcriber"]) == ([2, 2, 1, 4], "openai/whisper-base")
    assert read_cues() == {
        "a": [cue(1, 2, "pitch 300")],
        "b": [cue(0, 1, "pitch 400")],
        "mute": [],
        "listed": [cue(0, 2, "from the list")],
        "sidecar": [cue(0, 1, "written by hand")],
    }
    assert sources == {path: path.read_bytes() for path in Path("videos").iterdir()}
    ended = vcl("pretrain", "mil-nce", "--data", "set", "--steps", 1, *TINY_FLAGS)
    assert ended.exit_code == 0
    assert "1 of 5 training videos has no text" in ended.stderr


def test_times_are_those_of_the_source(reader, monkeypatch):
    monkeypatch.setattr(transcriber, "_BLOCK_SECONDS", 16)
    pitches = range(300, 1500, 100)
    film("long.mkv", *(part for pitch in pitches for part in (tone(pitch, 2), silence(1))), start=2)
    beep = 0.3 * np.sin(2 * np.pi * 500 * np.arange(8000) / 8000)
    times = [start + frame / 25 for start in (0, 100) for frame in range(75)]
    videos.write_timed_video(Path("videos/gap.mkv"), times, sounds=[(2, beep), (101, beep)])
    vclcli.prepare("videos", "set", transcribe=True)
    assert read_cues() == {
        "long": [cue(2 + 3 * index, 4 + 3 * index, f"pitch {pitch}") for index, pitch in enumerate(pitches)],
        "gap": [cue(2, 3, "pitch 500"), cue(101, 102, "pitch 500")],
    }


def test_only_listed_ranges_are_heard(reader):
    film("a.mp4", tone(300, 1), silence(3), tone(400, 1), silence(3))
    Path("list.csv").write_text("path,start,end\nvideos/a.mp4,3,6\nvideos/a.mp4,3.5,7\n")
    reader.fatal_text = "pitch 300"
    vclcli.prepare("list.csv", "set", transcribe=True)
    assert read_cues() == {"a": [cue(4, 5, "pitch 400")]}
    reader.fatal_text = None
    Path("list.csv").write_text("path,start,end\nvideos/a.mp4,0,6\n")
    vclcli.prepare("list.csv", "set")
    assert read_cues() == {"a": [cue(0, 1, "pitch 300"), cue(4, 5, "pitch 400")]}


def test_no_file_is_transcribed_twice(vcl, reader):
    def prepare(*flags):
        result = vcl("prepare", "videos", "--out", "set", "--json", *flags).json
        return result["transcribed"], result["with_transcript"], result["with_text"]

    film("a.mp4", tone(300, 1))
    film("b.mp4", tone(400, 1))
    reader.fatal_text = "pitch 400"
    assert vcl("prepare", "videos", "--out", "set", "--transcriber", "mine").exit_code == 137
    reader.fatal_text = "pitch 300"
    assert prepare() == (1, 2, 2)
    assert prepare("--no-transcribe") == (0, 0, 0)
    assert prepare("--transcribe", "--size", 32) == (0, 2, 2)
    assert reader.loaded == ["mine", "mine"]

    program = "import sys, vclcli; print(vclcli.prepare('videos', 'set').with_text, 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "2 False\n"
    summary = vcl("prepare", "videos", "--out", "set").stdout
    assert "model-made captions from mine: 2; without speech: 0" in summary

    Path("videos/a.srt").write_text(SUBTITLES)
    assert prepare() == (0, 1, 2)
    assert prepare("--transcriber", "another") == (1, 1, 2)
    for file in Path("set/store").glob("*/*.json"):
        file.write_text("{")
    assert prepare() == (1, 1, 2)


def test_an_unreachable_video_keeps_its_transcript(reader):
    film("a.mp4", tone(300, 1))
    Path("videos/b.mp4").symlink_to(film("../disk/b.mp4", tone(400, 1)).resolve())
    vclcli.prepare("videos", "set", transcribe=True)
    shutil.rmtree("disk")
    result = vclcli.prepare("videos", "set")
    assert (result.transcribed, result.with_transcript) == (0, 2)
    assert vclcli.prepare("videos", "set", transcribe=False).with_text == 0


def test_noise_and_tones_get_no_words_and_need_no_whisper(vcl):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, 2 * SAMPLE_RATE)
    film("a.mp4", silence(2), tone(440, 2), noise)
    threads = torch.get_num_threads()
    Path("empty").mkdir()
    result = vcl("prepare", "videos", "--transcriber", "empty", "--json").json
    assert (result["with_text"], result["without_speech"]) == (0, 1)
    assert (result["transcriber"], torch.get_num_threads()) == (str(Path("empty").resolve()), threads)


@pytest.mark.parametrize(
    ("model_type", "cause"), [("bert", "not a Whisper model"), ("whisper", "could not be loaded")]
)
def test_a_wrong_model_gives_one_error_and_runs_no_code(vcl, monkeypatch, model_type, cause):
    monkeypatch.setattr(transcriber, "VoiceDetector", ToneDetector)
    film("a.mp4", tone(300, 1))
    Path("model").mkdir()
    classes = dict.fromkeys(["AutoConfig", "AutoProcessor", "AutoFeatureExtractor"], "own.Own")
    Path("model/config.json").write_text(json.dumps({"model_type": model_type, "auto_map": classes}))
    Path("model/own.py").write_text("open('ran', 'w')")
    vcl("prepare", "videos", "--transcriber", "model").assert_fails(1, cause, "--no-transcribe")
    assert not Path("ran").exists()
    assert vcl("prepare", "videos", "--no-transcribe", "--json").json["decoded"] == 0


def test_whisper_writes_real_speech_and_nothing_for_the_music_round_it(vcl, real_data):
    try:
        hf_hub_download("openai/whisper-tiny", "config.json")
    except LocalEntryNotFoundError:
        pytest.skip("the model hub cannot be reached")

    def read(path):
        return resample_poly(np.concatenate(list(decode_audio(path)))[:, 0] / 2**15, SAMPLE_RATE, 16_000)

    # The voice detector takes this tuba for a voice, and Whisper alone invents a sentence for it.
    tuba = read(next(real_data.glob("music/tuba/JRPtROMyn*.ogg")))
    cello = read(min(real_data.glob("music/cello/*.ogg")))
    film("a.mp4", tuba, cello, read(real_data / "grid/videos/000.mp4"), cello)
    truth = pd.read_csv(real_data / "grid/words.csv").query("path == 'videos/000.mp4'")
    ended = vcl("prepare", "videos", "--out", "set", "--transcriber", "openai/whisper-tiny")
    assert len(ended.stderr.splitlines()) <= 2, ended.stderr  # They are the model's name, and any progress.
    ((start, end, text),) = read_cues()["a"]
    expected = np.array([truth["start"].min(), truth["end"].max()]) + (len(tuba) + len(cello)) / SAMPLE_RATE
    assert [start, end] == pytest.approx(expected, abs=0.5)  # The first word alone lasts that long.
    assert "white" in text.lower()
    assert "please" in text.lower()
