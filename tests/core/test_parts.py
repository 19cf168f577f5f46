import pytest
import torch

from vclcli.core.backbones import BACKBONES
from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.losses import LOSSES
from vclcli.core.similarity import SIMILARITIES
from vclcli.core.views import VIEWS
from vclcli.core.whitening import Whitening


def test_nt_xent_on_two_pairs():
    # The rows give -log(e^1.6 / (e^1.6 + e^1.2 + 1)) and -log(e^1.6 / (e^1.6 + e^1.92 + e^1.2)), twice each.
    points = torch.tensor([[1, 0], [0.8, 0.6], [0.6, 0.8], [0, 1]]) * torch.tensor([[1], [2], [3], [4]])
    loss = LOSSES["nt_xent"](SIMILARITIES["cosine"](points, points), torch.tensor([7, 7, 3, 3]), 0.5)
    assert float(loss) == pytest.approx(0.8707, abs=1e-4)


def test_nt_xent_stays_finite_at_a_tiny_temperature():
    points = torch.randn(8, 4, generator=torch.Generator().manual_seed(0), requires_grad=True)
    LOSSES["nt_xent"](SIMILARITIES["cosine"](points, points), torch.arange(8) // 2, 1e-4).backward()
    assert points.grad.isfinite().all()


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("backbone", BACKBONES)
@pytest.mark.parametrize(("frames", "size"), [(1, 16), (5, 33)])
def test_every_backbone_takes_every_view_at_any_size(backbone, view, frames, size):
    encoder = ClipEncoder(VIEWS[view](), BACKBONES[backbone]())
    features = encoder(torch.rand(2, 3, frames + VIEWS[view].extra_frames, size, size))
    assert features.shape == (2, encoder.width)
    assert features.isfinite().all()


def test_r3d_18_is_the_published_network_without_its_classifier():
    assert sum(p.numel() for p in BACKBONES["r3d_18"]().parameters()) == 33_371_472 - (512 * 400 + 400)


def test_the_difference_view_does_not_see_a_still_background():
    moving, background = torch.rand(1, 3, 5, 8, 8) / 2, torch.rand(1, 3, 1, 8, 8) / 2
    view = VIEWS["difference"]()
    torch.testing.assert_close(view(moving + background), view(moving), atol=1e-3, rtol=0)
    assert view(moving).abs().mean() > 0.5
    assert not view(background.expand(-1, -1, 5, -1, -1)).any()


def test_whitening_learns_in_training_and_acts_afterwards():
    # Two features that always agree: their correlation has variance 2 along (1, 1), and 0 along (1, -1).
    whitening, agreeing = Whitening(2), torch.tensor([[1.0, 1], [-1, -1]])
    for _ in range(500):
        assert torch.equal(whitening(agreeing), agreeing)
    whitened = whitening.eval()(torch.tensor([[1.0, 1], [1, -1]]))
    torch.testing.assert_close(whitened, torch.tensor([[5**-0.5, 5**-0.5], [3**-0.5, -(3**-0.5)]]))
