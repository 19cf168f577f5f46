import pytest

from vclcli import EventScores
from vclcli.inference.evaluation.events import Comparison, Event, score_timelines


def score(truth, predicted):
    take = Comparison([Event(*each) for each in truth], [Event(*each) for each in predicted])
    return score_timelines([take], ["fall"], 1)


def test_frames_and_events_are_counted_on_the_known_time():
    truth = [(0, 10, "walk"), (10, 14, "fall"), (14, 40, ""), (40, 44, "fall"), (44, 60, "walk")]
    predicted = [(0, 14.2, "walk"), (14.2, 15.5, "fall"), (15.5, 30, ""), (30, 33, "fall"), (33, 70, "walk")]
    scores = score(truth, [*predicted, (70, 75, "fall")])  # Nothing is known of the last.
    assert (scores.seconds, scores.frame_accuracy, scores.largest_class) == (60, 67.5, 43.33)
    assert scores.events == {"fall": EventScores(1, 1, 1, 60), "walk": EventScores(2, 0, 0, 0)}


@pytest.mark.parametrize(
    ("predicted", "expected"),
    [
        ([(0, 60)], (0, 2, 1)),  # An alarm that is always on finds nothing.
        ([(10, 24)], (1, 1, 0)),
        ([(10, 11), (12, 13)], (1, 1, 1)),
        ([(8.5, 10), (24, 26)], (2, 0, 0)),
        ([(7, 9.5), (25.1, 27)], (0, 2, 2)),
    ],
)
def test_each_alarm_finds_at_most_one_event_within_a_second(predicted, expected):
    truth = [(0, 10, ""), (10, 12, "fall"), (12, 14, "fall"), (14, 20, ""), (20, 24, "fall"), (24, 60, "")]
    falls = score(truth, [(start, end, "fall") for start, end in predicted]).events["fall"]
    assert (falls.found, falls.missed, falls.false_alarms) == expected
