import copy
import itertools
import json

import pytest
import torch

from vclcli.core.backbones import BACKBONES
from vclcli.core.backbones.base import BackboneSpec
from vclcli.core.backbones.padding import register_padding_workaround
from vclcli.core.batch_norm import overwrite_running_stats

_SIZES = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
HF_CONFIGS = {
    "hf_image": json.dumps(_SIZES | {"model_type": "clip_vision_model", "patch_size": 8}),
    "hf_video": json.dumps(_SIZES | {"model_type": "videomae", "patch_size": 8, "tubelet_size": 1}),
}
# These differ from another backbone only in their width or their depth.
ENLARGED = ("vit_small", "vit_base", "vit_large", "causal_vit_base", "dpc_2d3d_34")


@torch.no_grad()
def assert_tokens_follow_the_grid(backbone, frames, size):
    """Checks the shapes, and that the pixels of kept cells matter while those of dropped cells do not."""
    torch.manual_seed(0)
    t, h, w = grid = backbone.eval().compute_grid(frames, size, size)
    clip = torch.rand(1, 3, frames, size, size)
    whole = backbone.forward_features(clip)
    assert (whole.grid, whole.tokens.shape) == (grid, (1, t * h * w, backbone.width))
    keep = torch.randperm(t * h * w)[: (t * h * w + 1) // 2]
    time, row, column = torch.meshgrid(*map(torch.arange, (frames, size, size)), indexing="ij")
    is_kept = torch.isin((time * t // frames * h + row * h // size) * w + column * w // size, keep)
    noise = 9 * torch.randn_like(clip)
    changed = [torch.where(is_kept, clip, noise), torch.where(is_kept, noise, clip)]
    masked = backbone.forward_features(torch.cat([clip, *changed]), keep.expand(3, -1))
    assert (masked.grid, masked.tokens.shape) == (grid, (3, len(keep), backbone.width))
    for plain, dropped_changed, kept_changed in (masked.tokens, masked.pooled):
        tolerance = 1e-4 * plain.abs().max()
        assert (dropped_changed - plain).abs().max() <= tolerance
        assert (kept_changed - plain).abs().max() > tolerance


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("kernel", "stride"), [((3, 3, 3), 1), ((3, 3, 3), 2), ((3, 5, 5), (2, 3, 3)), ((7, 1, 1), (2, 1, 1))]
)
def test_gradients_on_small_maps_are_those_of_double_precision(kernel, stride, dtype):
    torch.manual_seed(0)
    exact = torch.nn.Conv3d(16, 16, kernel, stride, tuple(each // 2 for each in kernel)).double()
    layer = copy.deepcopy(exact).to(dtype)
    register_padding_workaround(layer)
    for frames, size in itertools.product(range(1, 9), (1, 2, 5)):
        maps = torch.rand(4, 16, frames, size, size)
        (ours,) = torch.autograd.grad(layer(maps.to(dtype)).sum(), layer.weight)
        (right,) = torch.autograd.grad(exact(maps.double()).sum(), exact.weight)
        torch.testing.assert_close(ours.double(), right, rtol=0.03, atol=0.01)


@pytest.mark.parametrize("name", [name for name in BACKBONES if name not in ENLARGED])
@pytest.mark.parametrize(("frames", "size"), [(1, 16), (5, 33)])
def test_every_backbone_trains_at_any_size_and_takes_a_mask(name, frames, size):
    torch.manual_seed(0)
    backbone = BACKBONES[name](BackboneSpec(frames, size, hf_config=HF_CONFIGS.get(name, "")))
    register_padding_workaround(backbone)
    with overwrite_running_stats(backbone):  # With the initial ones, a deep network's output barely varies.
        maps = backbone(torch.rand(2, 3, frames, size, size))
    assert (maps.ndim, *maps.shape[:2]) == (5, 2, backbone.width)
    maps.square().mean().backward()
    trained = [parameter for parameter in backbone.parameters() if parameter.requires_grad]
    assert all(parameter.grad.sum().isfinite() for parameter in trained)  # A sum keeps any NaN or infinity.
    if frames > 1:
        assert_tokens_follow_the_grid(backbone, frames, size)


@pytest.mark.parametrize(
    ("name", "with_400_classes"),
    [("r3d_18", 33_371_472), ("r2plus1d_18", 31_505_325), ("mc3_18", 11_695_440), ("s3d", 8_320_048)],
)
def test_a_published_network_lacks_only_its_classifier(name, with_400_classes):
    with torch.device("meta"):
        backbone = BACKBONES[name](BackboneSpec(8, 32))
    assert sum(each.numel() for each in backbone.parameters()) == with_400_classes - 400 * (
        backbone.width + 1
    )


@pytest.mark.parametrize(
    ("name", "ordered"), [("late_fusion", False), ("early_fusion", True), ("lstm", True)]
)
def test_late_fusion_alone_is_blind_to_the_order_of_frames(name, ordered):
    torch.manual_seed(0)
    backbone, clips = BACKBONES[name](BackboneSpec(3, 32, "resnet10t")).eval(), torch.rand(1, 3, 3, 32, 32)
    forwards, backwards = (backbone(each).mean(dim=(2, 3, 4)) for each in (clips, clips.flip(2)))
    assert torch.allclose(forwards, backwards, atol=1e-6) != ordered


@pytest.mark.parametrize(
    ("model", "width"),
    [("vit_tiny_patch16_224", 192), ("convnext_atto", 320), ("swin_tiny_patch4_window7_224", 768)],
)
def test_any_kind_of_image_model_gives_a_map(model, width):
    backbone = BACKBONES["late_fusion"](BackboneSpec(2, 32, model))
    assert backbone(torch.rand(2, 3, 2, 32, 32)).shape[:3] == (2, width, 2)


def test_a_cnns_tokens_are_its_cells_in_the_order_of_the_mask():
    backbone, clips = BACKBONES["small"](BackboneSpec(9, 24)).eval(), torch.rand(1, 3, 9, 24, 24)
    maps = backbone(clips)
    assert maps.shape[2:] == (2, 2, 2)
    output = backbone.forward_features(clips, torch.tensor([[6, 1, 0, 2, 3, 4, 5, 7]]))
    torch.testing.assert_close(output.tokens[:, 0], maps[:, :, 1, 1, 0])
    torch.testing.assert_close(output.tokens[:, 1], maps[:, :, 0, 0, 1])
    torch.testing.assert_close(output.pooled, maps.mean(dim=(2, 3, 4)))


# These pool by a class token, by the average of the patches, and by attention.
@pytest.mark.parametrize("model", ["test_vit", "test_vit2", "test_vit3"])
@torch.no_grad()
def test_a_vit_gives_its_patch_tokens_and_pools_as_timm_does(model):
    backbone, clips = BACKBONES["late_fusion"](BackboneSpec(2, 32, model)).eval(), torch.rand(1, 3, 2, 32, 32)
    net, frames = backbone.frames.net, clips[0].transpose(0, 1)
    for output in (backbone.forward_features(clips), backbone.forward_features(clips, torch.arange(8)[None])):
        assert output.grid == (2, 2, 2)
        torch.testing.assert_close(output.tokens[0], net.forward_features(frames)[:, -4:].flatten(0, 1))
        torch.testing.assert_close(output.pooled[0], net(frames).mean(dim=0))
    torch.testing.assert_close(backbone(clips)[0, :, :, 0, 0].T, net(frames))
    assert_tokens_follow_the_grid(backbone, 2, 32)


@pytest.mark.parametrize("model", ["test_vit", "test_vit2"])
@torch.no_grad()
def test_a_masked_vit_equals_one_whose_dropped_patches_are_taken_out(model):
    backbone, clips = BACKBONES["late_fusion"](BackboneSpec(2, 32, model)).eval(), torch.rand(1, 3, 2, 32, 32)
    output = backbone.forward_features(clips, torch.tensor([[7, 4]]))  # Nothing of the first frame is kept.
    net = backbone.frames.net
    net.patch_drop.register_forward_hook(lambda _, inputs, tokens: tokens[:, [0, 4, 1]])
    torch.testing.assert_close(output.tokens, net.forward_features(clips[:, :, 1])[:, 1:])
    torch.testing.assert_close(output.pooled, net(clips[:, :, 1]))
