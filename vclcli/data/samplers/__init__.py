"""Samplers by name. Each is built from the number of clips that it draws for a sample."""

from vclcli.data.samplers.base import Sampler as Sampler
from vclcli.data.samplers.cameras import Cameras
from vclcli.data.samplers.moments import Anywhere, Consecutive, DecreasingGap, Same
from vclcli.data.samplers.patches import TrackedPatches
from vclcli.data.samplers.speed import Speed

SAMPLERS: dict[str, type[Sampler]] = {
    "anywhere": Anywhere,
    "same": Same,
    "gap": DecreasingGap,
    "consecutive": Consecutive,
    "speed": Speed,
    "patches": TrackedPatches,
    "cameras": Cameras,
}
