import itertools

import pytest
import torch

from vclcli.core.grounding import compute_box_coverage


@pytest.mark.parametrize("side", [1, 2, 5])
def test_the_coverage_is_the_weighted_mean_of_all_boxes(side):
    generator = torch.Generator().manual_seed(side)
    evidence, anchors = torch.rand(2, side, side, generator=generator).double()
    evidence -= 0.5
    covered, total = torch.zeros_like(evidence), 0
    for rows, columns in itertools.product(itertools.combinations(range(side + 1), 2), repeat=2):
        box = slice(*rows), slice(*columns)
        weight = (50 * evidence[box].sum() / side**2).exp() * anchors[box].sum()
        covered[box] += weight
        total += weight
    torch.testing.assert_close(compute_box_coverage(evidence[None], anchors[None])[0], covered / total)


def test_of_two_like_things_the_box_goes_to_the_one_with_the_anchor():
    evidence, anchors = -torch.ones(1, 14, 14), torch.zeros(1, 14, 14)
    evidence[:, 4:9, :3] = evidence[:, 4:9, 11:] = 1
    anchors[:, 6, 12] = 1
    expected = torch.zeros(1, 14, 14, dtype=torch.bool)
    expected[:, 4:9, 11:] = True
    assert torch.equal(compute_box_coverage(3 * evidence, anchors) > 0.5, expected)
