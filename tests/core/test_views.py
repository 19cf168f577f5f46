import pytest
import torch

from vclcli.core.views import VIEWS, cut_jigsaw_tiles, rgb_to_lab


def test_the_difference_view_does_not_see_a_still_background():
    moving, background = torch.rand(1, 3, 5, 8, 8) / 2, torch.rand(1, 3, 1, 8, 8) / 2
    view = VIEWS["difference"]()
    torch.testing.assert_close(view(moving + background), view(moving), atol=1e-3, rtol=0)
    assert view(moving).abs().mean() > 0.5
    assert not view(background.expand(-1, -1, 5, -1, -1)).any()


@pytest.mark.parametrize(
    ("rgb", "lab"),
    [((1, 1, 1), (100, 0, 0)), ((1, 0, 0), (53.24, 80.09, 67.2)), ((0, 0, 1), (32.3, 79.19, -107.86))],
)
def test_lab_has_the_values_of_the_standard(rgb, lab):
    assert rgb_to_lab(torch.tensor([rgb], dtype=torch.float32))[0].tolist() == pytest.approx(lab, abs=0.05)


def test_lightness_and_chroma_share_nothing_and_add_up_to_lab():
    clips = torch.rand(1, 3, 2, 4, 4)
    lab, lightness, chroma = (VIEWS[name]()(clips) for name in ("lab", "lightness", "chroma"))
    torch.testing.assert_close(lightness + chroma, lab)
    assert not (lightness * chroma).any()


@pytest.mark.parametrize("side", [16, 33, 255])
def test_each_tile_of_a_jigsaw_comes_from_its_own_cell(side):
    cells = (torch.arange(side) // (side // 3)).float()
    tiles = cut_jigsaw_tiles((10 * cells[:, None] + cells).expand(1, 3, 2, side, side))[0]
    assert [tile.unique().item() for tile in tiles] == [0, 1, 2, 10, 11, 12, 20, 21, 22]


def test_dark_clips_are_brightened_to_one_level_and_others_are_left_alone():
    clips = torch.rand(1, 3, 2, 8, 8, generator=torch.Generator().manual_seed(0))
    view = VIEWS["brightened"]()
    dark, darker, bright = view.to_rgb(view(torch.cat([clips / 3, clips / 8, clips])))
    torch.testing.assert_close(darker, dark, atol=0.04, rtol=0)
    assert dark.mean() == pytest.approx(0.35, abs=0.02)
    torch.testing.assert_close(bright, clips[0])
