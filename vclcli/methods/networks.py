"""The base class of the networks that a method leaves behind for inference."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from torch import Tensor, nn

from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.views import View

Ability = Literal["video", "image", "text", "audio", "classes", "localization", "grounding", "reid"]


@dataclass(frozen=True)
class NetworkSpec:
    """What the shape of a method's networks depends on, besides its recipe keys.

    Attributes:
        build_encoder: Builds another encoder like the recipe's, for the view of the given name.
        num_classes: The number of classes, which is 0 for a method that uses no labels.
        state_dict: The weights that are about to be loaded. It is empty at the start of a run.
    """

    build_encoder: Callable[[str], ClipEncoder]
    num_classes: int
    state_dict: Mapping[str, Tensor]


class InferenceNetworks(nn.Module):
    """The networks that are used after training. For most methods that is the encoder alone.

    A method that leaves more behind, such as a class head or an audio tower, puts those in a subclass. The
    method inherits from that subclass and names it as its `Networks`. Training and inference then share one
    definition and the same weight keys, and inference builds nothing that depends on the training set.
    """

    def __init__(self, encoder: ClipEncoder, options: Any, spec: NetworkSpec) -> None:
        super().__init__()
        self.encoder = encoder
        self.options = options

    def views(self) -> list[View]:
        """Lists the input representations that the networks read.

        Returns:
            The view of `batch.clips`, followed by the view of a second stream if there is one.
        """
        return [self.encoder.view]
