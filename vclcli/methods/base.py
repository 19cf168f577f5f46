"""The interface between a training method and the training loop."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from torch import Tensor, nn

from vclcli.core.auxiliary import AuxiliaryLossModule
from vclcli.core.backbones.base import StreamSpec
from vclcli.core.encoders.clip import ClipEncoder
from vclcli.data.loading.batches import Batch
from vclcli.data.loading.samplers import Sampler
from vclcli.data.loading.sampling import IntArray
from vclcli.data.store.samples import Sample
from vclcli.methods.networks import Ability, InferenceNetworks, NetworkSpec
from vclcli.support.reporting import log, pluralize
from vclcli.support.settings import Settings

# These recipe keys decide an encoder's architecture and the clips that it takes.
ENCODER_KEYS = (
    "backbone",
    "image_model",
    "hf_config",
    *StreamSpec._fields,
    "output_width",
    "block_frames",
    "pooling",
    "whiten",
    "norm",
    "view",
    "frames",
    "fps",
    "size",
    "read_size",
    "test_crop",
    "interpolation",
    "test_clips",
    "time_order",
    "min_change",
    "second_look",
)


class FeatureExtractor(Protocol):
    """Runs a function on a few unaugmented clips of each of N training samples."""

    def __call__(
        self, compute: Callable[[Tensor], Tensor], sample_indices: IntArray, /, *, per_clip: bool = False
    ) -> Tensor:
        """Returns the function's mean for each sample (N, D), or with `per_clip` its values (N, clips, D)."""

    def from_audio(
        self, compute: Callable[[Tensor], Tensor], sample_indices: IntArray, seconds: float
    ) -> Tensor:
        """Returns a function's value (N, D) for the waveform in the middle of each sample, or 0 if silent."""


class _StepTuple(NamedTuple):
    loss: Tensor
    features: Tensor
    projected: Tensor | None


class StepResult(_StepTuple):
    """What one training step returns to the loop. It unpacks as `loss, features, projected`.

    Attributes:
        loss: The scalar to minimise.
        features: The encoder's pooled features, with shape (N, width). The loop watches them for collapse.
        projected: The embeddings that the loss compared, with shape (N, D), or None. They are watched for
            collapse too.
        metrics: Scalars to log beside the loss, by name. A tensor is read only when a line is logged, so
            return it without calling `.item()`, which would make every step wait for the GPU.
    """

    metrics: Mapping[str, Tensor | float]

    def __new__(
        cls,
        loss: Tensor,
        features: Tensor,
        projected: Tensor | None = None,
        metrics: Mapping[str, Tensor | float] | None = None,
    ) -> Self:
        result = super().__new__(cls, loss, features, projected)
        result.metrics = {} if metrics is None else metrics
        return result

    def _replace(self, **changes: Any) -> Self:
        """Returns a copy with other values. The tuple's own method would lose the metrics."""
        values: dict[str, Any] = self._asdict() | {"metrics": self.metrics} | changes
        return type(self)(**values)


@dataclass(frozen=True)
class ParameterGroup:
    """Parameters that share a learning rate and a weight decay.

    Attributes:
        name: The group's name, for logs and error messages.
        parameters: The parameters. Their order must be the same on every start, because a checkpoint stores
            the optimiser's state by position.
        lr_scale: The factor by which the recipe's learning rate is multiplied for this group.
        weight_decay: The group's weight decay, or None for the recipe's.
    """

    name: str
    parameters: Sequence[nn.Parameter]
    lr_scale: float = 1.0
    weight_decay: float | None = None


@dataclass
class Run:
    """The training context: what a method may know about the run that it is part of.

    Attributes:
        samples: The number of training samples.
        batch_size: The number of samples in a batch, over all processes.
        frames: The number of frames in a clip.
        size: The height and width of a clip, in pixels.
        build_encoder: Builds another encoder like the recipe's, for the view of the given name.
        num_classes: The number of classes. It is 0 in pretraining.
        labels: Each sample's class index, or -1 if it has no label. It is empty in pretraining.
        pretrained: Whether the encoder starts from existing weights.
        initial_state_dict: The weights that are about to be loaded into the method, when a run resumes.
        fps: The rate at which a clip is sampled, in frames per second.
        minutes: The time that the whole run may take, or None if it has no limit in minutes.
        step: The number of steps taken so far. The loop keeps it up to date.
        progress: The fraction of the run that is done, from 0 to 1. The loop keeps it up to date.
    """

    samples: int
    batch_size: int
    frames: int
    size: int
    build_encoder: Callable[[str], ClipEncoder]
    num_classes: int = 0
    labels: Sequence[int] = ()
    pretrained: bool = False
    initial_state_dict: Mapping[str, Tensor] = field(default_factory=dict)
    step: int = 0
    progress: float = 0.0
    fps: float = 12.5
    minutes: float | None = None
    _logged_topics: set[str] = field(default_factory=set)

    @property
    def steps_per_epoch(self) -> int:
        """The number of whole batches in one pass over the training samples."""
        return self.samples // self.batch_size

    @property
    def is_epoch_start(self) -> bool:
        """Whether the current step is the first of an epoch."""
        return self.step % self.steps_per_epoch == 0

    def can_cluster(self, after: float) -> bool:
        """Checks that it is late enough to cluster the samples' stored embeddings.

        Some of those embeddings are random until every sample has been seen, so clustering also waits for
        the end of the first epoch.

        Args:
            after: The fraction of the run, from 0 to 1, that must be done first.

        Returns:
            True if both that fraction and the first epoch are done.
        """
        if self.progress < after:
            return False
        if self.step < self.steps_per_epoch:
            self._log_once(
                "cluster", f"Clustering waits for the end of the first epoch, at step {self.steps_per_epoch}."
            )
            return False
        return True

    def fitted(self, key: str, wanted: int, most: int) -> int:
        """Limits a size to what the training set allows, and logs the change once.

        Args:
            key: The recipe key that sets the size, for the message.
            wanted: The recipe's value.
            most: The largest value that suits the training set.

        Returns:
            The smaller of `wanted` and `most`.
        """
        if wanted <= most:
            return wanted
        self._log_once(
            key, f"With {pluralize(self.samples, 'training sample')}, {key} is {most}, not {wanted}."
        )
        return most

    def _log_once(self, topic: str, message: str) -> None:
        if topic not in self._logged_topics:
            self._logged_topics.add(topic)
            log.info("%s", message)


class Method(InferenceNetworks):
    """The base class of training methods. A subclass sets `sampler` and implements `step`.

    For a run to resume exactly, keep all state in parameters or buffers and use only torch's RNG.

    Args:
        encoder: The video encoder that the recipe describes. It is what other commands use after training.
        options: The values of the method's own recipe keys, as an instance of `Options`.
        run: The training context.

    Attributes:
        Options: The class that declares the recipe keys that this method adds.
        Networks: The networks that are built when a finished run is opened. The default is the encoder alone.
        cli_verb: The command that trains with this method: "pretrain", "finetune" or "track".
        abilities: What a model that this method has trained can do.
        inherited_keys: The recipe keys that a fine-tuning run takes from the run that it starts from.
        needs_target: Whether fine-tuning needs a second, unlabelled set to adapt to (`--target`).
        uses_unlabelled_videos: Whether fine-tuning also trains on the videos that have no label.
        recipe_defaults: This method's defaults for keys that every method has.
        pretrained_defaults: Recipe values that suit the method when it starts from existing weights.
        requires_pretrained: Whether the method must start from existing weights. Its recipe is then written
            for them, and they change none of its values.
        learns_from_teacher: Whether those weights are a teacher's, and not the encoder's. The function that
            `on_train_start` extracts with is then given the teacher's unit vectors in place of clips.
        trains_encoder: Whether the encoder can change in training. If not, its health is not measured.
        train_size_overrides: The `size` and `read_size` of training clips, if they differ from those that
            the finished encoder takes.
        num_extraction_clips: The number of clips of each sample that `on_train_start`'s extractor averages.
        sampler: Chooses which clips of a sample a batch holds.
    """

    Options: ClassVar[type[Settings]] = Settings
    Networks: ClassVar[type[InferenceNetworks]] = InferenceNetworks
    cli_verb: ClassVar[str] = "pretrain"
    abilities: ClassVar[frozenset[Ability]] = frozenset({"video"})
    inherited_keys: ClassVar[tuple[str, ...]] = ENCODER_KEYS
    needs_target: ClassVar[bool] = False
    uses_unlabelled_videos: ClassVar[bool] = False
    recipe_defaults: ClassVar[Mapping[str, object]] = {}
    pretrained_defaults: ClassVar[dict[str, Any]] = {}
    requires_pretrained: ClassVar[bool] = False
    learns_from_teacher: ClassVar[bool] = False
    trains_encoder: ClassVar[bool] = True
    train_size_overrides: Mapping[str, int] = {}
    num_extraction_clips = 2
    sampler: Sampler

    def __init__(self, encoder: ClipEncoder, options: Any, run: Run) -> None:
        spec = NetworkSpec(run.build_encoder, run.num_classes, run.initial_state_dict)
        super().__init__(encoder, options, spec)
        self.run = run

    @classmethod
    def takes_steps(cls, options: Any) -> bool:
        """Says whether a run trains with the optimiser, which a linear probe does not.

        Args:
            options: The values of the method's own recipe keys.

        Returns:
            False if the keys of the optimiser, the run's length and augmentation have no effect.
        """
        return True

    @classmethod
    def list_training_words(cls, options: Any, samples: Iterable[Sample]) -> list[str] | None:
        """Lists the words that a run will learn, so that a query with other words can be refused.

        Args:
            options: The values of the method's own recipe keys.
            samples: The training samples.

        Returns:
            The sorted words, or None if the method learns no words or accepts any wording.
        """
        return None

    def parameter_groups(self) -> list[ParameterGroup]:
        """Splits the trainable parameters into the optimiser's groups.

        Returns:
            The groups, which hold each trainable parameter once. By default, weights have the recipe's
            weight decay, and biases and normalisation scales have none.
        """
        trainable = [parameter for parameter in self.parameters() if parameter.requires_grad]
        weights = [parameter for parameter in trainable if parameter.ndim > 1]
        biases_and_scales = [parameter for parameter in trainable if parameter.ndim <= 1]
        return [
            ParameterGroup("decay", weights),
            ParameterGroup("no_decay", biases_and_scales, weight_decay=0.0),
        ]

    def compute_schedule_position(self, progress: float) -> float:
        """Maps the fraction of the run that is done to that of the learning rate's schedule, from 0 to 1."""
        return progress

    def monitored_encoder(self) -> ClipEncoder:
        """Returns the encoder that the loop checks for collapse, on training clips."""
        return self.encoder

    def on_train_start(self, extract_features: FeatureExtractor) -> None:
        """Runs once, before the first step. It does nothing by default.

        Args:
            extract_features: Takes a function of clips and the indices of N training samples. It returns the
                function's mean over a few unaugmented clips of each sample, with shape (N, D).
        """

    def step(self, batch: Batch) -> StepResult:
        """Computes the loss of one batch. The loop does the backward pass and the update.

        Args:
            batch: The augmented clips that `sampler` chose.

        Returns:
            The loss, and the features that the loop watches for collapse.
        """
        raise NotImplementedError

    def forward(self, batch: Batch) -> StepResult:
        """Runs `step`, and adds the auxiliary losses of the method's modules. The loop calls this.

        Args:
            batch: The augmented clips that `sampler` chose.

        Returns:
            The result of `step`, with the total loss.
        """
        auxiliaries = [module for module in self.modules() if isinstance(module, AuxiliaryLossModule)]
        for auxiliary in auxiliaries:
            auxiliary.set_progress(self.run.progress)
        result = self.step(batch)
        for auxiliary in auxiliaries:
            result = result._replace(loss=sum(auxiliary.pop_losses(), result.loss))
        return result
