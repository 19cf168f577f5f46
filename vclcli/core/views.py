"""What a backbone is shown of an RGB clip."""

from torch import Tensor, nn


class View(nn.Module):
    """Maps RGB in [0, 1] (B, 3, T + extra_frames, H, W) to a backbone's input (B, 3, T, H, W)."""

    extra_frames = 0


class RgbView(View):
    def forward(self, clips: Tensor) -> Tensor:
        return (clips - 0.45).div_(0.225)


class DifferenceView(View):
    """Each frame minus the one before: a still background vanishes, so it cannot match clips."""

    extra_frames = 1

    def forward(self, clips: Tensor) -> Tensor:
        change = clips[:, :, 1:] - clips[:, :, :-1]
        # Dividing by the clip's own mean change hides its contrast. The floor keeps noise small.
        return change.div_(change.abs().mean(dim=(1, 2, 3, 4), keepdim=True) + 0.005)


VIEWS: dict[str, type[View]] = {"rgb": RgbView, "difference": DifferenceView}
