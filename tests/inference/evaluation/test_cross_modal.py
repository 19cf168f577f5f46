import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import vclcli
from tests.kit.commands import TINY, TINY_FLAGS
from tests.kit.sounds import PITCHES, silence, tone, write_wav
from tests.kit.stored import copy_with_edited_manifest, load_run_weights
from vclcli.inference.evaluation.cross_modal import ModalityEmbeddings, compute_cross_modal_recall

SETTINGS = TINY | {"batch_size": 18, "sound_seconds": 0.5, "jitter_chance": 0}


@pytest.fixture(scope="module")
def mmv(voices, tmp_path_factory):
    return vclcli.pretrain("mmv", voices, tmp_path_factory.mktemp("mmv"), settings=SETTINGS, steps=80).run


def tints_found(outcome):
    return {Path(row["path"]).stem.rstrip("0123456789") for row in outcome.rows}


@pytest.mark.parametrize("tint", PITCHES)
def test_words_and_sounds_find_their_videos(vcl, mmv, tmp_path, tint):
    command = ("retrieve", "--checkpoint", mmv, "--json", "--k", 4)
    assert tints_found(vcl(*command, "--text", f"Something {tint}!")) == {tint}
    assert tints_found(vcl(*command, "--audio", write_wav(tmp_path / "a.wav", tone(PITCHES[tint], 3)))) == {
        tint
    }


def test_recall_between_every_pair_of_modalities(vcl, mmv):
    across = vcl("retrieve", "--checkpoint", mmv, "--k", 1, 2, "--json").json["across"]
    assert len(across) == 6
    assert across["text_to_video"] == {
        "recall": {"1": 100, "2": 100},
        "chance": {"1": 33.33, "2": 66.67},
        "queries": 3,
        "gallery": 3,
        "seen_in_training": None,
        "device": "cpu",
    }
    assert "audio to text" in vcl("retrieve", "--checkpoint", mmv).stdout


def test_recall_and_its_random_baseline_with_a_sentence_that_two_samples_share():
    videos = ModalityEmbeddings(np.eye(4, dtype=np.float32), [{0}, {1}, {2}, {3}])
    sentences = ModalityEmbeddings(np.float32([[0, 0.9, 0, 0.1], [0, 0, 0.4, 0.6]]), [{0, 1}, {2}])
    found = compute_cross_modal_recall(sentences, videos, [1, 2])
    assert found.recall == {1: 50, 2: 100}
    assert found.chance == {1: 37.5, 2: round(100 * (5 / 6 + 1 / 2) / 2, 2)}


@pytest.mark.parametrize(("spaces", "pairs"), [("shared", 6), ("disjoint", 4)])
def test_disjoint_spaces_do_not_join_sound_and_text(voices, spaces, pairs):
    run = vclcli.pretrain("mmv", voices, settings=SETTINGS | {"spaces": spaces}, steps=2).run
    assert len(vclcli.retrieve(voices, run).across) == pairs


def test_without_a_test_split_only_seen_videos_are_scored_and_they_stand_apart(vcl, tmp_path, voices, mmv):
    seen = copy_with_edited_manifest(
        voices, tmp_path / "seen", lambda row: {"split": row["split"].replace("test", "unused")}
    )
    command = ("retrieve", "--checkpoint", mmv, "--data", seen, "--k", 1)
    found = vcl(*command, "--json").json["across"]["audio_to_video"]
    assert (found["recall"], found["chance"], found["queries"]) == (None, None, 0)
    assert found["seen_in_training"]["queries"] == 18
    assert vcl(*command).stdout.startswith("Seen in training, so no true score")


@pytest.mark.parametrize("made_by_the_release", [False, True])
def test_words_that_the_model_never_saw_are_refused(vcl, mmv, made_by_the_release):
    stored = torch.load(mmv / "checkpoint.pt")
    if made_by_the_release:
        stored = {key: value for key, value in stored.items() if key != "words"} | {"format": 1}
    torch.save(stored, "run.pt")
    command = ("retrieve", "--checkpoint", "run.pt", "--json", "--text")
    for sentence in ("purple zebra", "?!"):
        vcl(*command, sentence).assert_fails(2, "no word of", sentence)
    partly = vcl(*command, "RED zebra")
    assert len(partly.rows) == 5
    assert "mean nothing to it: zebra." in partly.stderr


def test_a_page_shows_a_sentence_as_text(vcl, mmv):
    assert vcl("retrieve", "--checkpoint", mmv, "--text", "<b>red", "--html", "a.html").exit_code == 0
    assert "&lt;b&gt;red" in Path("a.html").read_text()


def test_wrong_searches(vcl, mmv, run, tmp_path):
    vcl("retrieve", "--text", "a dog").assert_fails(2, "vcl pretrain mil-nce")
    vcl("retrieve", "--text", "a dog", "--checkpoint", run).assert_fails(2, "has not learned from text")
    command = ("retrieve", "--checkpoint", mmv)
    vcl(*command, "--text", " ").assert_fails(2, "empty")
    vcl(*command, "--text", "a", "--audio", "a.wav").assert_fails(2, "only one")
    vcl(*command, "--audio", "absent.wav").assert_fails(1, "absent.wav")
    vcl(*command, "--audio", write_wav(tmp_path / "a.wav", silence(1))).assert_fails(1, "a.wav", "silent")


def test_a_sentence_encoder_stays_frozen_and_inside_the_run(vcl, voices, tmp_path):
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import BertConfig, BertModel, PreTrainedTokenizerFast

    words = ["[PAD]", "[UNK]", "something", *PITCHES]
    tokeniser = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "[UNK]"))
    tokeniser.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=tokeniser).save_pretrained("bert")
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    bert = BertModel(BertConfig(vocab_size=len(words), **sizes))
    bert.save_pretrained("bert")
    run = vclcli.pretrain(
        "mil-nce", voices, settings=TINY | {"text_model": "bert", "batch_size": 18}, steps=60
    ).run
    shutil.rmtree("bert")
    key = "embeddings.word_embeddings.weight"
    assert torch.equal(load_run_weights(run)[f"text.net.{key}"], bert.state_dict()[key])
    assert tints_found(vcl("retrieve", "--text", "something blue", "--k", 3, "--json")) == {"blue"}
    (tmp_path / "empty").mkdir()
    vcl("pretrain", "mil-nce", "--data", voices, "--set", "text_model=empty", *TINY_FLAGS).assert_fails(
        1, "empty", "loaded"
    )


def test_a_modality_that_the_videos_lacked_is_not_searched(vcl, library):
    Path("list.csv").write_text(
        "path,caption\n" + "\n".join(f"{p},{p.stem}" for p in library.glob("train/*/*"))
    )
    vclcli.pretrain("mmv", vclcli.prepare("list.csv").data, settings=TINY, steps=2)
    vcl("retrieve", "--audio", write_wav(Path("a.wav"), tone(300, 1))).assert_fails(
        2, "not learned from audio"
    )
