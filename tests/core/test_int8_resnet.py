import pytest
import timm
import torch
from torch.nn.functional import cosine_similarity, interpolate

from vclcli.core.int8 import has_int8_kernels
from vclcli.core.int8_resnet import Int8ResNet, is_plain_resnet


def build(name, **options):
    torch.manual_seed(0)
    return timm.create_model(name, features_only=True, zero_init_last=False, **options).eval()


@pytest.mark.skipif(not has_int8_kernels(), reason="This CPU has no quick kernels for integers")
@torch.inference_mode()
def test_it_gives_nearly_the_features_of_float32_at_any_size():
    network = build("resnet26", channels=(8, 16, 16, 16))
    assert is_plain_resnet(network)
    quantized = Int8ResNet(network)
    for size in ((64, 96), (75, 41)):
        images = interpolate(torch.randn(1, 3, 8, 8), size)
        (features,), expected = quantized(images), network(images)[-1]
        assert features.shape == expected.shape
        assert cosine_similarity(features.flatten(), expected.flatten(), dim=0) > 0.99
        assert float(features.norm() / expected.norm()) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("name", ["resnet18", "resnet26d", "seresnet50", "resnext50_32x4d"])
def test_other_networks_are_left_alone(name):
    with torch.device("meta"):
        assert not is_plain_resnet(build(name))
