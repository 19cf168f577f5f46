"""A classifier for long recordings: a hybrid hidden Markov model (Bourlard and Morgan, 1994).

A logistic regression scores each step of a recording from the features round it, and the chances of going
from one class to another then smooth those scores. A linear probe beside it classifies short videos.
"""

from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from vclcli.core.encoders.clip import ClipEncoder
from vclcli.methods.classify import ClassifierNetworks, Classify, ClassifyOptions
from vclcli.methods.networks import InferenceNetworks, NetworkSpec
from vclcli.support.settings import Settings

BACKGROUND = ""  # This is the name of the class of time in which nothing labelled happens.
PATTERN_SEPARATOR = "|"
NUM_ACTIVITY_FEATURES = 21
NUM_COMPONENTS = 32  # An embedding is reduced to this many principal components.
# A step is known by its own features, and by their means between these numbers of steps before and after it.
CONTEXT_EDGES = (1, 2, 4, 7, 11, 16, 24)
NUM_CONTEXT_BINS = 2 * len(CONTEXT_EDGES) - 1


class TimelineOptions(ClassifyOptions):
    """The recipe keys of `timeline`."""

    linear: bool = Field(True, description="Whether the encoder stays frozen, as it always does here.")
    fully_labelled: str | None = Field(
        None,
        description="The recordings whose unlabelled time shows none of the classes: `all` for every one "
        "that has a label, or patterns of paths with `|` between them.",
    )

    def unused_keys(self) -> dict[str, str]:
        fixed = ["linear", "probe", "labels_per_class", "dropout", "label_smoothing"]
        return dict.fromkeys(fixed, "a timeline is fitted on a frozen encoder, from all the labels")


class TimelineHead(nn.Module):
    """The fitted values of the model. A step has A features of activity, and an embedding of length D.

    Attributes:
        mean: The mean of the features (A + D,).
        projection: Maps centred features to F standardised ones (A + D, F). Those that are not used get 0.
        linear: Maps the context of a step (bins x F) to the log-likelihood of each class, up to a constant.
        transitions: The chance that a step of one class is followed by one of another (classes, classes).
        min_presence: The amount of activity below which a step is of no class.
    """

    mean: Tensor
    projection: Tensor
    transitions: Tensor
    min_presence: Tensor

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        num_features = NUM_ACTIVITY_FEATURES + NUM_COMPONENTS
        self.register_buffer("mean", torch.zeros(NUM_ACTIVITY_FEATURES + width))
        self.register_buffer("projection", torch.zeros(NUM_ACTIVITY_FEATURES + width, num_features))
        self.linear = nn.Linear(NUM_CONTEXT_BINS * num_features, classes)
        self.register_buffer("transitions", torch.eye(classes))
        self.register_buffer("min_presence", torch.zeros(()))

    @property
    def uses_embeddings(self) -> bool:
        """Whether the encoder's vectors count, and so have to be computed."""
        return bool(self.projection[NUM_ACTIVITY_FEATURES:].any())


class TimelineNetworks(ClassifierNetworks):
    """A classifier of clips, with a second head for long recordings."""

    def __init__(self, encoder: ClipEncoder, options: TimelineOptions, spec: NetworkSpec) -> None:
        super().__init__(encoder, options, spec)
        self.timeline = TimelineHead(encoder.width, spec.num_classes)


class Timeline(Classify, TimelineNetworks):
    """Learns from labelled stretches of long recordings. Both its heads are solved for, without steps."""

    Options: ClassVar[type[Settings]] = TimelineOptions
    Networks: ClassVar[type[InferenceNetworks]] = TimelineNetworks

    @classmethod
    def takes_steps(cls, options: object) -> bool:
        return False
