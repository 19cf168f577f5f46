"""torchvision's video ResNets, under torchvision's own parameter names."""

from vclcli.core.backbones.base import Backbone


def r3d_18() -> Backbone:
    from torchvision.models import video  # takes seconds to import

    net = video.r3d_18(weights=None)
    stages = {name: stage for name, stage in net.named_children() if name not in ("avgpool", "fc")}
    return Backbone(stages, net.fc.in_features)
