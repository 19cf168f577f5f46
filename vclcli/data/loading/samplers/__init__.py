"""The samplers that the recipe key `sampler` can name. Each is built from its number of clips per sample."""

from vclcli.data.loading.samplers.base import Sampler as Sampler
from vclcli.data.loading.samplers.cameras import MultiCameraSampler
from vclcli.data.loading.samplers.moments import (
    ConsecutiveClipSampler,
    DecreasingGapSampler,
    NearMomentSampler,
    RandomClipSampler,
    SameClipSampler,
)
from vclcli.data.loading.samplers.patches import TrackedPatchSampler
from vclcli.data.loading.samplers.speed import SpeedSampler
from vclcli.support.plugins import Registry

_BUILT_IN: dict[str, type[Sampler]] = {
    "anywhere": RandomClipSampler,
    "same": SameClipSampler,
    "gap": DecreasingGapSampler,
    "near": NearMomentSampler,
    "consecutive": ConsecutiveClipSampler,
    "speed": SpeedSampler,
    "patches": TrackedPatchSampler,
    "cameras": MultiCameraSampler,
}
SAMPLERS = Registry("vclcli.samplers", _BUILT_IN, Sampler)
