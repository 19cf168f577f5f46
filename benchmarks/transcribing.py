"""Measures `prepare --transcribe`: invented words, speech that is kept, word errors and speed.

The rule against invented words was chosen on the even-numbered clips of each set, so this uses the odd ones.
"""

import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from measure import benchmark_folder, build_parser, check_at_least, check_at_most, report_figure, run_vcl
from PIL import Image
from scipy import signal
from scipy.io import wavfile

from vclcli.data.store.prepared import PreparedData
from vclcli.data.store.transcripts import DEFAULT_TRANSCRIBER
from vclcli.media.audio import decode_audio
from vclcli.media.facts import AUDIO_SAMPLE_RATE, Cue

DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
SPEECH_OVER_MUSIC_DECIBELS = 10
SENTENCES_PER_PARAGRAPH = 8
PARAGRAPHS = 5


def read_audio(path: Path) -> np.ndarray:
    """Returns a file's audio (samples,) in [-1, 1]."""
    return np.concatenate(list(decode_audio(path)))[:, 0] / 2**15


def generate_noises() -> list[np.ndarray]:
    """Returns ten seconds each of silence, and of noises, tones, a sweep and beeps at three volumes."""
    times = np.arange(10 * AUDIO_SAMPLE_RATE) / AUDIO_SAMPLE_RATE
    white = np.random.default_rng(0).normal(size=len(times))
    sounds = [white, signal.lfilter([1], [1, -0.99], white), signal.chirp(times, 80, 10, 4000)]
    sounds += [np.sin(2 * np.pi * 440 * times), signal.sawtooth(2 * np.pi * 120 * times)]
    sounds += [np.sin(2 * np.pi * 1000 * times) * (times % 1 < 0.4)]
    scaled = [volume * sound / np.abs(sound).max() for sound in sounds for volume in (0.003, 0.1, 0.9)]
    return [0 * times, *scaled]


def mix(speech: np.ndarray, music: np.ndarray) -> np.ndarray:
    """Returns speech with music below it."""
    music = np.resize(music, len(speech))
    mixture = speech + music * speech.std() / music.std() * 10 ** (-SPEECH_OVER_MUSIC_DECIBELS / 20)
    return mixture / max(1, np.abs(mixture).max())


def transcribe(sounds: dict[str, list[np.ndarray]], folder: Path, model: str) -> tuple[dict, float]:
    """Prepares each sound as a still video. Returns the cues of each, by kind, and the seconds it took."""
    videos = folder / "videos"
    videos.mkdir(parents=True)
    for kind, waveforms in sounds.items():
        for number, waveform in enumerate(waveforms):
            Image.new("RGB", (32, 32)).save(videos / f"{number}{kind}.png")
            wavfile.write(videos / f"{number}{kind}.wav", AUDIO_SAMPLE_RATE, waveform.astype(np.float32))
    run_vcl("prepare", videos, "--out", folder / "data")
    seconds = run_vcl("prepare", videos, "--out", folder / "data", "--transcriber", model).seconds
    data = PreparedData.open(folder / "data")
    cues = {Path(path).stem: data.texts[key] for path, key in zip(data.paths, data.entry_keys, strict=True)}
    by_kind = {kind: [cues[f"{number}{kind}"] for number in range(len(sounds[kind]))] for kind in sounds}
    return by_kind, seconds


def count_word_errors(truth: list[str], cues: list[Cue]) -> int:
    """Returns the edit distance in words. Digits are spelled out, so that "Z6" is "z six"."""
    text = re.sub("[0-9]", lambda digit: f" {DIGITS[int(digit[0])]} ", " ".join(cue.text for cue in cues))
    distances = list(range(len(truth) + 1))
    for word in re.findall(r"[\w']+", text.lower()):
        previous, distances = distances, [distances[0] + 1]
        for index, true_word in enumerate(truth):
            substituted = previous[index] + (word != true_word)
            distances.append(min(substituted, previous[index + 1] + 1, distances[index] + 1))
    return distances[-1]


def measure_clips(
    sounds: dict[str, list[np.ndarray]], words: list[pd.DataFrame], folder: Path, model: str
) -> bool:
    """Transcribes short clips, and returns whether they met the targets. `words` has those of the speech."""
    cues, _ = transcribe(sounds, folder, model)
    with_cues = {kind: sum(map(bool, clips)) for kind, clips in cues.items()}
    met = [
        check_at_most(f"{kind} clips with invented words, of {len(cues[kind])}", with_cues[kind], 0)
        for kind in ("noise", "music")
    ]
    for kind in ("speech", "speech-over-music"):
        met.append(check_at_least(f"{kind} clips kept, of {len(words)}", with_cues[kind], 0.9 * len(words)))
        errors = sum(map(count_word_errors, (list(table["label"]) for table in words), cues[kind]))
        report_figure(f"{kind} word error rate, %", 100 * errors / sum(map(len, words)))
    # Nobody has labelled which of these clips have speech, so their text is shown.
    report_figure(f"open-world clips with words, of {len(cues['open-world'])}", with_cues["open-world"])
    for clip in filter(None, cues["open-world"]):
        print(" " * 9, *(cue.text for cue in clip))
    return all(met)


def measure_recording(
    speech: list[np.ndarray], words: list[pd.DataFrame], music: list[np.ndarray], folder: Path, model: str
) -> bool:
    """Transcribes one recording in which music and silence follow each paragraph of speech."""
    parts: list[np.ndarray] = []
    spoken = []
    for number, (sentence, table) in enumerate(zip(speech, words, strict=True), 1):
        offset = sum(map(len, parts)) / AUDIO_SAMPLE_RATE
        spoken.append((offset + table["start"].min(), offset + table["end"].max()))
        parts.append(sentence)
        if number % SENTENCES_PER_PARAGRAPH == 0:
            parts += [music[number % len(music)], np.zeros(3 * AUDIO_SAMPLE_RATE)]
    recording = np.concatenate(parts)
    found, seconds = transcribe({"recording": [recording]}, folder, model)
    (cues,) = found["recording"]
    overlaps = np.array([[cue.start < end and cue.end > start for start, end in spoken] for cue in cues])
    truth = list(pd.concat(words)["label"])
    report_figure("recording word error rate, %", 100 * count_word_errors(truth, cues) / len(truth))
    report_figure("recording times real time, with start-up", len(recording) / AUDIO_SAMPLE_RATE / seconds)
    kept = check_at_least(f"sentences with a cue, of {len(spoken)}", overlaps.any(0).sum(), 0.9 * len(spoken))
    return check_at_most(f"cues where nobody speaks, of {len(cues)}", (~overlaps.any(1)).sum(), 0) and kept


def main() -> bool:
    """Runs the benchmark, and returns whether it met its targets."""
    parser = build_parser(__doc__)
    parser.add_argument("--transcriber", default=DEFAULT_TRANSCRIBER, help="The Whisper model to measure.")
    parser.add_argument("--clips", type=int, default=25, help="The number of spoken clips, or 0 for none.")
    options = parser.parse_args()
    music = [read_audio(path) for path in sorted(options.data.glob("music/*/*.ogg"))[1::2]]
    grid = list(pd.read_csv(options.data / "grid/words.csv").groupby("path"))[1::2]
    length = SENTENCES_PER_PARAGRAPH * PARAGRAPHS
    speech = [read_audio(options.data / "grid" / path) for path, _ in grid[: length + options.clips]]
    words = [table for _, table in grid[: len(speech)]]
    with benchmark_folder() as folder:
        met = measure_recording(speech[:length], words[:length], music, folder / "long", options.transcriber)
        if not options.clips:
            return met
        sounds = {
            "noise": generate_noises(),
            "music": music,
            "speech": speech[length:],
            "speech-over-music": [
                mix(clip, music[number % len(music)]) for number, clip in enumerate(speech[length:])
            ],
            "open-world": [read_audio(path) for path in sorted(options.data.glob("av-clips/videos/*"))[1::2]],
        }
        return measure_clips(sounds, words[length:], folder / "clips", options.transcriber) and met


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
