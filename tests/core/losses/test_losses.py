"""Values worked out by hand from each paper's formula, on four unit vectors."""

import math
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from vclcli.core.losses import LOSSES
from vclcli.core.losses.base import LossConfig
from vclcli.core.losses.pairing import Pairing
from vclcli.core.losses.sigreg import compute_sigreg
from vclcli.core.losses.similarity import SIMILARITIES

POINTS = {"a": (1.0, 0.0), "p": (0.8, 0.6), "n": (0.6, 0.8), "r": (0.0, 1.0)}


def points(names):
    return torch.tensor([POINTS[name] for name in names])


def one(anchor, positives, negatives, **more):
    positive = torch.tensor([[True] * len(positives) + [False] * len(negatives)])
    return replace(Pairing.marked(points(anchor), points(positives + negatives), positive, ~positive), **more)


def loss_of(name, similarity="cosine", size=2, **config):
    return LOSSES[name](SIMILARITIES[similarity](size), LossConfig(**{"temperature": 0.5} | config))


BATCH = Pairing.within(points("apnr"), torch.tensor([7, 7, 3, 3]))
PREDICTED = Pairing.across(points("an"), torch.arange(2), points("pp"), torch.arange(2))
RAW = {"similarity": "dot", "temperature": 1}
ORACLES = [
    ("pair", one("a", "p", ""), {"margin": 1}, 0.2),
    ("pair", one("a", "", "n"), {"margin": 1}, 0.0056),
    ("triplet", one("a", "p", "n"), {"margin": 0.5}, 0.1),
    ("triplet", one("a", "p", "n"), {"margin": 0.5, "similarity": "l2"}, 0.1),
    ("lifted", BATCH, {"margin": 1}, 2.4825),
    ("n_pair", BATCH, RAW, 0.5737),
    ("nce", one("a", "p", "nr", population_size=10), {}, 1.3899),
    ("info_nce", one("a", "p", "nr"), {}, 0.6271),
    ("info_nce", one("a", "pn", "r"), {}, 0.1141),
    ("nt_xent", one("a", "pn", "r"), {}, 0.8271),
    ("nt_xent", BATCH, {}, 0.8707),
    ("mil_nce", BATCH, RAW, 1.2873),
    ("jsd", one("a", "p", "nr"), RAW, 1.2364),  # log(1 + e^-0.8) + (log(1 + e^0.6) + log 2) / 2
    ("debiased", BATCH, {"class_prior": 0.1}, 0.8369),
    ("debiased", BATCH, {"class_prior": 0}, 0.8707),
    ("hard_negative", BATCH, {"class_prior": 0.1, "hardness": 1}, 0.9537),
    ("hard_negative", BATCH, {"class_prior": 0.1, "hardness": 0}, 0.8369),
    ("decoupled", BATCH, {}, 0.2899),
    ("byol", PREDICTED, {}, 0.48),
    ("simsiam", PREDICTED, {}, -0.88),
    ("vicreg", BATCH, {}, 19.4413),
    ("sigreg", BATCH, {"sigreg_weight": 0}, 0.4),  # Unit vectors are enlarged to a length of sqrt(2).
]


@pytest.mark.parametrize(("name", "pairing", "config", "value"), ORACLES)
def test_a_loss_has_its_oracle_value(name, pairing, config, value):
    assert float(loss_of(name, **config)(pairing)) == pytest.approx(value, abs=1e-4)


@pytest.mark.parametrize("name", ["nt_xent", "info_nce"])
@given(st.lists(st.integers(0, 3), min_size=2, max_size=12), st.integers(1, 14), st.booleans())
def test_a_tiled_loss_equals_the_plain_one(name, groups, side, queued):
    def measured(tile):
        torch.manual_seed(0)
        vectors, loss = (
            torch.randn(len(groups), 3, requires_grad=True),
            loss_of(name, "bilinear", 3, loss_tile=tile),
        )
        pairing = Pairing.within(vectors, torch.tensor(groups))
        value = loss(
            pairing.with_negatives(torch.randn(5, 3), torch.tensor(groups), torch.arange(5))
            if queued
            else pairing
        )
        return value, *torch.autograd.grad(value, [vectors, loss.similarity.weight])

    torch.testing.assert_close(measured(side), measured(0))


@pytest.mark.parametrize("name", ["nt_xent", "info_nce"])
def test_a_tiled_loss_never_makes_more_than_a_tile(name):
    sizes = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, given=(), named=None):
            result = operation(*given, **named or {})
            sizes.append(result.numel() if isinstance(result, torch.Tensor) else 0)
            return result

    vectors, kept = torch.randn(128, 2, requires_grad=True), []
    with (
        Watch(),
        torch.autograd.graph.saved_tensors_hooks(
            lambda each: kept.append(each.numel()) or each, lambda each: each
        ),
    ):
        value = loss_of(name, loss_tile=32)(Pairing.within(vectors, torch.arange(128) // 2))
        assert sum(kept) <= 32 * 32
        value.backward()
    assert max(sizes) == 32 * 32


@pytest.mark.parametrize("values", [[0.0] * 8, [-1.5, -0.5, 0.1, 0.4, 2.0], [0.5, 0.7, 0.9]])
def test_sigreg_is_the_epps_pulley_statistic(values):
    """In one dimension there is one direction, and the statistic has a closed form."""
    x, n = torch.tensor(values), len(values)
    pair_term = (-(x[:, None] - x).square() / 2).exp().sum() / n
    statistic = pair_term - 2**0.5 * (-x.square() / 4).exp().sum() + n / 3**0.5
    expected = (2 * math.pi) ** 0.5 * statistic.item()
    assert compute_sigreg(x[:, None], 4).item() == pytest.approx(expected, abs=0.06)


def test_sigreg_is_lowest_for_normal_embeddings():
    torch.manual_seed(0)
    normal = torch.randn(512, 16)
    scores = [
        compute_sigreg(each, 256) for each in (normal, 2 * normal, normal + 1, normal[:, :1].repeat(1, 16))
    ]
    assert scores[0] == pytest.approx(1, abs=0.3)
    assert min(scores[1:]) > 20


def test_no_loss_is_without_an_oracle():
    assert {name for name, *_ in ORACLES} == set(LOSSES)


@pytest.mark.parametrize(("name", "value"), [("l1", -0.8), ("l2", -0.6325), ("cosine", 0.8), ("dot", 0.8)])
def test_a_similarity_has_its_oracle_value(name, value):
    assert float(SIMILARITIES[name](2)(points("a"), points("p"))) == pytest.approx(value, abs=1e-4)


def test_the_bilinear_similarity_is_not_symmetric():
    bilinear = SIMILARITIES["bilinear"](2).requires_grad_(False)
    bilinear.weight.copy_(torch.tensor([[1, 2], [0, 1]]))
    assert bilinear(points("ap"), points("pa")).diag().tolist() == pytest.approx([2.0, 0.8])


def test_nce_keeps_the_z_of_its_first_batch():
    loss = loss_of("nce")
    for pairing in (one("a", "p", "nr", population_size=10), one("r", "r", "rr", population_size=10)):
        loss(pairing)
        assert float(loss.state_dict()["log_z"].exp()) == pytest.approx(30.9105, abs=1e-3)


def test_mining_picks_its_kind_of_negative():
    # Squared distances from a: 0.8 to the positive; 0, 0.4 and 2 to the negatives.
    def losses(mining, negatives="apr"):
        loss = loss_of("triplet", margin=1.5, mining=mining)
        return {round(float(loss(one("a", "n", negatives))), 3) for _ in range(60)}

    torch.manual_seed(0)
    assert losses("hard") == {2.3}
    assert losses("semi_hard") == {0.3}
    assert losses("semi_hard", "ap") == {1.9}
    assert losses("random") == {2.3, 1.9, 0.3}


def test_a_collapse_costs_the_triplet_its_margin():
    assert float(loss_of("triplet", margin=0.5)(one("a", "a", "a"))) == pytest.approx(0.5)


@pytest.mark.parametrize("name", ["byol", "simsiam"])
def test_a_target_gets_no_gradient(name):
    predictions, targets = points("an").requires_grad_(), points("pp").requires_grad_()
    loss_of(name)(Pairing.across(predictions, torch.arange(2), targets, torch.arange(2))).backward()
    assert predictions.grad.any()
    assert targets.grad is None


@pytest.mark.parametrize("name", LOSSES)
@given(
    st.sampled_from(["cosine", "l1", "l2"]),
    st.sampled_from([1e-4, 0.1, 10]),
    st.sampled_from([0, 1, 30]),
    st.lists(st.integers(0, 2), min_size=4, max_size=9),
)
def test_values_and_gradients_are_finite_on_any_batch(name, similarity, temperature, scale, groups):
    vectors = (
        1 + scale * torch.randn(len(groups), 3, generator=torch.Generator().manual_seed(0))
    ).requires_grad_()
    value = loss_of(name, similarity, 3, temperature=temperature)(
        Pairing.within(vectors, torch.tensor(groups))
    )
    value.backward()
    assert value.isfinite()
    assert vectors.grad.isfinite().all()
