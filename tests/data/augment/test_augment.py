"""The batched augmentation, held against torchvision's, one clip at a time."""

from itertools import permutations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.transforms.v2 import functional as reference

from vclcli.data.augment.apply import TorchPlan, apply_augmentation
from vclcli.data.augment.params import AugmentSettings, make_square_crop_params, sample_augment_params

SIDES = st.integers(8, 70)
COLOUR = [getattr(reference, f"adjust_{name}") for name in ("brightness", "contrast", "saturation", "hue")]


def noise(shapes, frames, seed=0):
    height, width = shapes.max(axis=0)
    size = (len(shapes), height, 3, frames, width)
    return torch.from_numpy(np.random.default_rng(seed).integers(256, size=size, dtype=np.uint8))


def augment_with_torch(pixels, drawn, size, half=False):
    return TorchPlan.of(drawn, max(pixels.shape[1], pixels.shape[4]), size, half=half).apply(pixels)


@pytest.mark.parametrize("augment", [apply_augmentation, augment_with_torch], ids=["a CPU's", "a GPU's"])
@given(st.lists(st.tuples(SIDES, SIDES), min_size=1, max_size=4).map(np.array), st.integers(0, 999))
def test_it_equals_torchvision(augment, shapes, seed):
    pixels = noise(shapes, 1, seed)
    drawn = sample_augment_params(AugmentSettings(), shapes, np.random.default_rng(seed))
    for n, ours in enumerate(augment(pixels, drawn, 40)):
        picture = pixels[n, :, :, 0].movedim(1, 0) / 255
        picture = reference.resized_crop(picture, *drawn.corner[n], *drawn.extent[n], [40, 40])
        picture = reference.horizontal_flip(picture) if drawn.flip[n] else picture
        picture = (
            reference.gaussian_blur(picture, [5, 5], [drawn.blur_sigma[n]])
            if drawn.blur_sigma[n]
            else picture
        )
        for change in drawn.jitter_order[n]:
            picture = COLOUR[change](picture.clamp(0, 1), drawn.jitter_factors[n, change])
        picture = reference.rgb_to_grayscale(picture, 3) if drawn.grayscale[n] else picture
        torch.testing.assert_close(ours[:, 0], picture, atol=2e-3, rtol=0)


@given(
    st.tuples(st.integers(1, 150), st.integers(1, 150)), st.sampled_from([16, 33, 112]), st.integers(0, 999)
)
def test_numba_and_torch_agree_on_whole_clips_of_any_shape(shape, size, seed):
    shapes = np.array([shape] * 2)
    given = (
        noise(shapes, 3, seed),
        sample_augment_params(AugmentSettings(), shapes, np.random.default_rng(seed)),
        size,
    )
    torch.testing.assert_close(apply_augmentation(*given), augment_with_torch(*given), atol=2e-3, rtol=0)


@pytest.mark.parametrize("hue", [0, 0.5])
@pytest.mark.parametrize(("half", "tolerance"), [(False, 2e-3), (True, 2e-2)])
def test_every_order_of_the_jitter_is_kept(hue, half, tolerance):
    orders = np.tile(list(permutations(range(4))), (4, 1))
    shapes = np.full((len(orders), 2), 12)
    drawn = sample_augment_params(AugmentSettings(hue=hue, jitter_chance=1), shapes, np.random.default_rng(0))
    given = (noise(shapes, 2), drawn._replace(jitter_order=orders), 12)
    expected = apply_augmentation(*given)
    torch.testing.assert_close(augment_with_torch(*given, half), expected, atol=tolerance, rtol=0)


def test_the_augmentation_compiles_into_one_graph_for_all_batches():
    graphs, shapes = [], np.full((32, 2), 12)
    compiled = torch.compile(
        TorchPlan.apply, backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True
    )
    for seed in range(3):
        plan = TorchPlan.of(
            sample_augment_params(AugmentSettings(), shapes, np.random.default_rng(seed)), 12, 8
        )
        torch.testing.assert_close(compiled(plan, noise(shapes, 2)), plan.apply(noise(shapes, 2)))
    assert len(graphs) == 1


def test_parameters_are_constant_over_a_clip_and_differ_between_clips():
    shapes = np.full((16, 2), 32)
    still = noise(shapes[:1], 1).expand(16, -1, -1, 5, -1)
    clips = apply_augmentation(
        still, sample_augment_params(AugmentSettings(), shapes, np.random.default_rng(0)), 24
    )
    assert (clips - clips[:, :, :1]).abs().max() < 1e-5
    assert torch.pdist(clips.flatten(1)).min() > 1


def test_a_batch_that_is_still_held_is_not_overwritten():
    shapes = np.array([[8, 8]])
    held = [
        apply_augmentation(noise(shapes, 2, seed), make_square_crop_params(shapes), 8)[0, 0]
        for seed in range(4)
    ]
    for seed, red in enumerate(held):
        torch.testing.assert_close(red, noise(shapes, 2, seed)[0, :, 0].movedim(1, 0) / 255)


@given(st.integers(1, 500), st.integers(1, 500), st.floats(0.01, 1), st.floats(1, 10))
def test_a_crop_lies_inside_the_picture(height, width, area, aspect):
    shapes = np.full((50, 2), (height, width))
    drawn = sample_augment_params(
        AugmentSettings(crop_area=area, crop_aspect=aspect), shapes, np.random.default_rng(0)
    )
    assert ((drawn.corner >= 0) & (drawn.extent >= 1) & (drawn.corner + drawn.extent <= shapes)).all()


def test_each_change_happens_as_often_as_set():
    drawn = sample_augment_params(
        AugmentSettings(), np.full((20_000, 2), (128, 170)), np.random.default_rng(0)
    )
    shares = [
        x.mean() for x in (drawn.flip, drawn.jitter_factors[:, 0] != 1, drawn.grayscale, drawn.blur_sigma > 0)
    ]
    assert shares == pytest.approx([0.5, 0.8, 0.2, 0.5], abs=0.015)
    assert (drawn.extent.prod(axis=1) / (128 * 170)).mean() == pytest.approx(0.65, abs=0.01)


def test_the_centre_crop_changes_no_pixel():
    shapes = np.array([[20, 30]])
    pixels = noise(shapes, 2)
    expected = pixels[..., 5:25].permute(0, 2, 3, 1, 4) / 255
    torch.testing.assert_close(apply_augmentation(pixels, make_square_crop_params(shapes), 20), expected)
