import pytest

from vclcli.inference.speech.phrases import Phrase, build_cues, select_credible
from vclcli.inference.speech.voice import group_into_passages


def believe(*texts, log_probability=-0.3):
    return [each.text for each in select_credible([Phrase(0, 1, text, log_probability) for text in texts])]


@pytest.mark.parametrize(
    "text", [" [Music]", " (applause)", " *laughs*", " ♪♪", " ...", "【音楽】", " ha" * 30]
)
def test_descriptions_of_sounds_and_loops_are_no_words(text):
    assert believe(" Stir it.", text) == ["Stir it."]


def test_guesses_and_repeated_phrases_are_dropped():
    assert believe(" Thank you.", log_probability=-1.5) == []
    assert believe(" Go.", " Go.", " [Music] Stop it.", " Bye.", " Bye.", " Bye.") == [
        "Go.",
        "Go.",
        "Stop it.",
    ]


def test_sentences_share_the_time_in_which_the_voice_speaks():
    # The 30 characters take 3 seconds, and the first sentence has 10 of them.
    phrase = Phrase(0, 9, "Cut it up. Dr. Li fries it all", 0)
    assert build_cues(phrase, [(1, 2), (4, 6)]) == [(1, 2, "Cut it up."), (4, 6, "Dr. Li fries it all")]


def test_a_cue_does_not_reach_over_a_pause_for_a_sliver_of_the_next_utterance():
    assert build_cues(Phrase(0, 4.1, "Cut it up.", 0), [(1, 2), (4, 6)]) == [(1, 2, "Cut it up.")]
    assert build_cues(Phrase(2, 4.1, "Thank you.", 0), [(1, 2), (4, 6)]) == []


def test_speech_without_stops_is_cut_into_cues_of_at_most_ten_seconds():
    cues = build_cues(Phrase(0, 24, "one two six ten and far off now the", 0), [(0, 24)])
    assert [cue.text for cue in cues] == ["one two six", "ten and far", "off now the"]
    assert [cue.end for cue in cues] == pytest.approx([8, 16, 24], abs=0.5)


def test_japanese_sentences_end_without_a_space():
    cues = build_cues(Phrase(0, 4, "玉ねぎを切ります。次に油で炒めます。", 0), [(0, 4)])
    assert cues == [(0, 2, "玉ねぎを切ります。"), (2, 4, "次に油で炒めます。")]


def test_a_passage_ends_at_a_long_pause_or_at_the_best_pause_that_fits():
    utterances = [(0, 5), (6.9, 15), (16, 22), (22.3, 27), (27.3, 33), (36, 37)]
    assert group_into_passages(utterances) == [utterances[:2], utterances[2:5], utterances[5:]]
