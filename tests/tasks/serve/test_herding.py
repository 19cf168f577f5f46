import numpy as np

from vclcli.inference.search.knn import l2_normalize
from vclcli.tasks.serve.herding import choose_by_herding

NOTHING = np.zeros((0, 32), np.float32)


def make_clusters(sizes):
    """They share a large part, as the frames of a fixed camera do."""
    rng = np.random.default_rng(0)
    clusters = np.repeat(range(len(sizes)), sizes)
    vectors = rng.normal(size=(len(sizes), 32))[clusters] + 0.2 * rng.normal(size=(len(clusters), 32))
    return l2_normalize(vectors + 20 * rng.normal(size=32)), clusters


def test_each_cluster_gets_one_choice_before_any_gets_two():
    vectors, clusters = make_clusters([100, 30, 20, 10, 10])
    chosen = choose_by_herding(vectors, NOTHING, [], 5)
    assert (clusters[chosen[0]], sorted(clusters[chosen])) == (0, [0, 1, 2, 3, 4])


def test_what_was_labelled_or_skipped_is_covered():
    vectors, clusters = make_clusters([50, 50, 50, 10])
    assert clusters[choose_by_herding(vectors, vectors[[0, 50, 100]], ["a", "", "b"], 1)] == [3]


def test_the_next_choice_lies_where_the_labels_disagree():
    # The clusters have one shape, and differ only in the axes that they lie along.
    shape = 1 + 0.3 * np.random.default_rng(0).normal(size=(50, 10))
    vectors, clusters = l2_normalize(np.kron(np.eye(3), shape)), np.repeat(range(3), 50)
    seen = vectors[[0, 1, 50, 51, 100, 101]]
    for names, doubtful in (("abccdd", 0), ("aabcdd", 1), ("aabbcd", 2)):
        assert clusters[choose_by_herding(vectors, seen, list(names), 1)] == [doubtful]


def test_identical_or_too_few_candidates_are_each_chosen_once():
    assert sorted(choose_by_herding(np.ones((3, 32), np.float32), NOTHING, [], 6)) == [0, 1, 2]
    assert choose_by_herding(NOTHING, NOTHING, [], 6) == []
