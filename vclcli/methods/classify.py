"""Supervised classification, and the class head that every fine-tuning method uses."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Annotated, ClassVar

import torch
from pydantic import Field, field_validator
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from vclcli.core.batch_norm import preserve_running_stats
from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.views import View
from vclcli.data.loading.batches import Batch
from vclcli.data.loading.samplers.moments import RandomClipSampler
from vclcli.methods.base import Method, Run, StepResult
from vclcli.methods.networks import InferenceNetworks, NetworkSpec
from vclcli.methods.options import Count
from vclcli.support.settings import Fraction, Settings, one_of


class LabelOptions(Settings):
    """The recipe keys of every method that learns from labels."""

    labels_per_class: Count | None = Field(
        None,
        description="The largest number of training videos of each class whose labels are used. By default "
        "all are used.",
    )
    dropout: float = Field(0.5, ge=0, lt=1, description="The dropout probability before the class head.")
    head_norm: bool = Field(True, description="Whether the features are standardised before the class head.")
    label_smoothing: Fraction = Field(
        0.1, description="The fraction of each target that label smoothing spreads over all classes."
    )
    balance: Fraction = Field(
        0.5,
        description="The strength of class weighting: a class's weight is its size to the power of minus "
        "this. With 0 all samples count equally, and with 1 all classes do.",
    )
    test_crops: int = Field(
        3,
        description="The number of square crops of each clip at test time: 1 for the centre, or 3 for the "
        "centre and both ends of the longer side.",
    )

    @field_validator("test_crops")
    @classmethod
    def _check_test_crops(cls, crops: int) -> int:
        if crops not in (1, 3):
            raise ValueError("it must be 1 or 3")
        return crops


class ClassifyOptions(LabelOptions):
    """The recipe keys of `classify`."""

    linear: bool = Field(
        False,
        description="Whether to fit a linear probe on the frozen encoder's features, in place of training "
        "the whole network.",
    )
    probe: Annotated[str, one_of(("logistic", "sgd"))] = Field(
        "logistic",
        description="How a linear probe is fitted. `logistic` solves a logistic regression on features that "
        "are computed once. `sgd` trains the head on augmented clips with the optimiser, as papers do.",
    )
    linear_penalty: float = Field(
        0.01, gt=0, le=1e6, description="The strength of the `logistic` probe's L2 regularisation."
    )

    def unused_keys(self) -> dict[str, str]:
        if not self.linear:
            return dict.fromkeys(["probe", "linear_penalty"], "it is for --linear")
        if self.probe == "sgd":
            return {"linear_penalty": "probe is sgd"}
        return dict.fromkeys(["dropout", "label_smoothing"], "a linear probe has none")


class ClassifierHead(nn.Module):
    """Maps pooled features (N, width) to logits (N, classes)."""

    def __init__(self, width: int, classes: int, options: LabelOptions) -> None:
        super().__init__()
        self.standardise: nn.Module = nn.Identity()
        if options.head_norm:
            self.standardise = nn.BatchNorm1d(width, affine=False, momentum=0.05)
        self.dropout = nn.Dropout(options.dropout)
        self.linear = nn.Linear(width, classes)
        # A random head would send noisy gradients into a pretrained encoder.
        for parameter in self.linear.parameters():
            nn.init.zeros_(parameter)

    def forward(self, pooled: Tensor) -> Tensor:
        logits: Tensor = self.linear(self.dropout(self.standardise(pooled)))
        return logits.float()


class ClassifierNetworks(InferenceNetworks):
    """A classifier of one or more streams, each of which is an encoder with a class head."""

    options: LabelOptions

    def __init__(self, encoder: ClipEncoder, options: LabelOptions, spec: NetworkSpec) -> None:
        super().__init__(encoder, options, spec)
        self.head = ClassifierHead(encoder.width, spec.num_classes, options)

    def streams(self) -> list[tuple[ClipEncoder, ClassifierHead]]:
        """Returns the encoder and the head of each stream."""
        return [(self.encoder, self.head)]

    def views(self) -> list[View]:
        return [encoder.view for encoder, _ in self.streams()]

    def classify(self, clips: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Runs every stream on its own clips.

        Args:
            clips: For each stream, clips of shape (N, 3, T, H, W).

        Returns:
            The sum of the streams' logits (N, classes), and each stream's pooled features (N, width).
        """
        streams = self.streams()
        pooled = [encoder.encode(each).pooled for (encoder, _), each in zip(streams, clips, strict=True)]
        logits = [head(features) for (_, head), features in zip(streams, pooled, strict=True)]
        return torch.stack(logits).sum(dim=0), pooled


class Classify(Method, ClassifierNetworks):
    """Supervised training of the encoder and a linear head, with class-weighted cross-entropy."""

    Options: ClassVar[type[Settings]] = ClassifyOptions
    Networks: ClassVar[type[InferenceNetworks]] = ClassifierNetworks
    cli_verb = "finetune"
    abilities = frozenset({"video", "classes"})
    # Left and right may be what distinguishes two classes.
    recipe_defaults: ClassVar[Mapping[str, object]] = {"flip_chance": 0}
    options: LabelOptions
    labels: Tensor
    class_weights: Tensor

    def __init__(self, encoder: ClipEncoder, options: LabelOptions, run: Run) -> None:
        super().__init__(encoder, options, run)
        self.sampler = RandomClipSampler(1)
        labels = torch.tensor(run.labels, dtype=torch.long)
        class_sizes = labels[labels >= 0].bincount(minlength=run.num_classes).clamp(min=1)
        self.register_buffer("labels", labels, persistent=False)
        self.register_buffer("class_weights", class_sizes.float() ** -options.balance, persistent=False)
        self.is_probe = isinstance(options, ClassifyOptions) and options.linear
        if self.is_probe:
            encoder.requires_grad_(False)

    @classmethod
    def takes_steps(cls, options: LabelOptions) -> bool:
        return not (isinstance(options, ClassifyOptions) and options.linear and options.probe == "logistic")

    def classification_loss(self, logits: Tensor, samples: Tensor) -> Tensor:
        """Returns the weighted mean cross-entropy of `logits` (N, classes), for the sample indices (N,)."""
        labels = self.labels[samples]
        # The sum is divided by hand, because torch's weighted mean makes the host wait for the GPU.
        total = cross_entropy(
            logits, labels, self.class_weights, reduction="sum", label_smoothing=self.options.label_smoothing
        )
        return total / self.class_weights[labels].sum()

    def step(self, batch: Batch) -> StepResult:
        if self.is_probe:
            self.encoder.backbone.eval()
        with preserve_running_stats(self.encoder) if self.is_probe else nullcontext():
            logits, (pooled,) = self.classify([batch.flat_clips])
        return StepResult(self.classification_loss(logits, batch.flat_samples), pooled)
