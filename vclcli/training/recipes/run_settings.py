"""The recipe keys that every method has, apart from those for augmentation."""

import re
from difflib import get_close_matches
from typing import Annotated

from pydantic import Field, ValidationInfo, field_validator

from vclcli.core.backbones import list_backbones
from vclcli.core.backbones.base import StreamSpec
from vclcli.core.backbones.hf_families import FAMILIES, parse_config
from vclcli.core.backbones.image_models import list_image_models
from vclcli.core.backbones.image_motion import MOTION_NETWORKS
from vclcli.core.backbones.pooling import POOLINGS
from vclcli.core.time_order import NUM_SAMPLE_TERMS
from vclcli.core.views import VIEWS
from vclcli.data.augment.framing import CROP_MODES, INTERPOLATIONS, Framing
from vclcli.methods import METHODS
from vclcli.methods.parts import INSTALLED_BACKBONES
from vclcli.support.settings import Fraction, Settings, one_of
from vclcli.training.optimizers import OPTIMIZERS, SCHEDULES, compute_lr_factor

DEFAULT_METHOD = "instance"
DEFAULT_IMAGE_MODEL = "resnet18"
_MAX_READ_SIZE = 1080
_FRACTION = re.compile(r"0?\.[0-9]+")
_STREAMS = StreamSpec()
_StreamWeight = Annotated[float, Field(ge=0, le=100)]


class RunSettings(Settings):
    """The keys that every method has: the network, its clips, the optimiser and the machine."""

    method: Annotated[str, one_of(METHODS)] = Field(
        DEFAULT_METHOD, description="The training method, which decides what further keys the recipe has."
    )
    backbone: Annotated[str, one_of(INSTALLED_BACKBONES)] = Field(
        "small", description="The network that turns a clip into a feature map or tokens."
    )
    image_model: str = Field(
        DEFAULT_IMAGE_MODEL,
        description="The name of the timm model, for a backbone that is built on an image model.",
    )
    hf_config: str | None = Field(
        None,
        validate_default=True,
        description="The configuration of a network from `transformers`, as JSON. `--weights hf:NAME` sets "
        "it, so that the run opens without the model's own files.",
    )
    weights: str | None = Field(
        None,
        description="The pretrained weights that the backbone starts from: `hf:NAME`, the folder of such a "
        "model, a timm name or the path of a file. Without them, it starts from random weights.",
    )
    text_weights: str | None = Field(
        None,
        description="The model whose text encoder goes with the run, for a search by words. `adapt`, "
        "`distill` and `ground` set it from `weights`.",
    )
    text_digest: str | None = Field(
        None, description="A digest of that model's files, by which vcl notices that they have changed."
    )
    motion_network: Annotated[str, one_of(MOTION_NETWORKS)] = Field(
        _STREAMS.motion_network, description="The small network beside the image model in `image_motion`."
    )
    motion_size: int = Field(
        _STREAMS.motion_size, ge=16, le=256, description="The size, in pixels, at which that network runs."
    )
    motion_weight: _StreamWeight = Field(
        _STREAMS.motion_weight, gt=0, description="The weight of that network's features in an embedding."
    )
    image_weight: _StreamWeight = Field(
        _STREAMS.image_weight,
        description="The weight of the image model's own features in an embedding. They match scenes, so 0 "
        "suits footage in which the scene says nothing of what happens.",
    )
    head_weight: _StreamWeight = Field(
        _STREAMS.head_weight,
        description="The weight in an embedding of a trained head on the image model. At 0, there is none.",
    )
    output_width: int | None = Field(
        None,
        ge=1,
        le=16384,
        description="The dimension of an MLP that ends the backbone, whose output is not standardised or "
        "whitened. `distill` sets it to the teacher's. Without it, there is no such MLP.",
    )
    block_frames: int | None = Field(
        None,
        ge=1,
        le=256,
        description="With this, the backbone encodes each block of so many frames alone, and only the "
        "pooling joins the blocks, as in DPC. It must divide `frames`.",
    )
    pooling: Annotated[str, one_of(POOLINGS)] = Field(
        "mean", description="The pooling that reduces the backbone's output to one vector for each clip."
    )
    whiten: bool = Field(
        True,
        description="Whether the pooled features are standardised, which the projection head sees too, and "
        "whitened in the finished model. No paper does either.",
    )
    norm: Annotated[str, one_of(("batch", "group", "frozen"))] = Field(
        "batch",
        description="The backbone's normalisation layers: batch norm, group norm, or batch norm whose "
        "running statistics are frozen.",
    )
    view: Annotated[str, one_of(VIEWS)] = Field(
        "rgb",
        description="The input representation, such as RGB, frame differences or optical flow. It is not an "
        "augmented copy of a clip.",
    )
    paper: bool = Field(
        False,
        description="Whether the recipe's `paper.KEY` lines apply, which hold the settings of the method's "
        "paper, in place of its other lines. `--paper` sets it.",
    )

    frames: int = Field(8, ge=1, le=256, validate_default=True, description="The number of frames in a clip.")
    fps: float = Field(
        12.5, ge=0.01, le=1000, description="The rate at which a clip is sampled, in frames per second."
    )
    size: int = Field(
        48,
        ge=16,
        le=1024,
        description="The height and width of a clip, in pixels. It may exceed 512 only if the stored frames "
        "are as large.",
    )
    read_size: int | None = Field(
        None,
        ge=16,
        le=_MAX_READ_SIZE,
        description="The short side, in pixels, to which frames are scaled before they are cropped. Without "
        "it, that is 1.25 times `size`.",
    )
    test_crop: Annotated[str, one_of(CROP_MODES)] = Field(
        "square",
        description="The part of a frame that a finished model sees: the largest `square`, the `whole` frame "
        "squeezed into a square, or the `centre` of `size` pixels once the short side is `read_size`.",
    )
    interpolation: Annotated[str, one_of(INTERPOLATIONS)] = Field(
        "bilinear", description="The filter with which a finished model's frames are resized."
    )
    test_clips: int = Field(
        10,
        ge=1,
        le=100,
        description="The greatest number of evenly spaced clips that are averaged into a sample's embedding "
        "or prediction.",
    )
    time_order: float = Field(
        0,
        ge=0,
        le=100,
        description="Above 0, a sample's embedding keeps the order of its clips, and is three times as long. "
        "Beside their mean, it then holds how the start differs from the end, and the middle from both, "
        "with this weight.",
    )
    min_change: Fraction = Field(
        0,
        description="Above 0, a CPU gives an unchanged frame the embedding of the one before it, where a "
        "clip is one frame. While things keep moving in a long video, this share of the picture must change "
        "for a segment's second frame to be embedded, twice as much for its third, and so on.",
    )
    second_look: bool = Field(
        False,
        description="Whether to use test-time augmentation: each clip is also embedded mirrored, with its "
        "middle three quarters enlarged. It does not apply to optical flow.",
    )

    optimizer: Annotated[str, one_of(OPTIMIZERS)] = Field("adamw", description="The optimiser.")
    optimizer_momentum: float = Field(
        0.9,
        ge=0,
        lt=1,
        description="The momentum of `sgd` and `lars`, and the first beta of `adam` and `adamw`.",
    )
    adam_beta2: float = Field(0.999, ge=0, lt=1, description="The second beta of `adam` and `adamw`.")
    learning_rate: float = Field(
        0.002, ge=0, le=1e6, description="The peak learning rate, which is reached at the end of the warm-up."
    )
    weight_decay: float = Field(
        0.05,
        ge=0,
        le=1e6,
        description="The weight decay. Biases and normalisation scales have none, unless the method groups "
        "its parameters otherwise.",
    )
    final_weight_decay: float | None = Field(
        None,
        ge=0,
        le=1e6,
        description="The weight decay at the end of the run, reached on a cosine schedule. Without it, the "
        "weight decay is constant.",
    )
    warmup: Fraction = Field(
        0.05, description="The fraction of the run over which the learning rate rises linearly from 0."
    )
    schedule: Annotated[str, one_of(SCHEDULES)] = Field(
        "cosine",
        description="The learning rate schedule after the warm-up. `cosine` decays to 0, `steps` divides the "
        "rate by 10 at 60% and again at 80%, and `two_stages` divides it by 10 after a third.",
    )
    milestones: str | None = Field(
        None,
        coerce_numbers_to_str=True,
        description="The fractions of the run at which the schedule `steps` divides the rate by 10, in place "
        "of its own, with spaces between.",
    )
    clip_grad_norm: float | None = Field(
        None,
        gt=0,
        le=1e6,
        description="The limit for gradient clipping: if the L2 norm of all gradients together is larger, "
        "they are scaled down to it. The norm before clipping is logged as `grad_norm`. Without a limit, "
        "gradients are not clipped.",
    )
    batch_size: int = Field(
        64,
        ge=2,
        le=65_536,
        description="The number of samples, not clips, in a batch, over all processes. It is lowered to fit "
        "a small training set.",
    )
    steps: int | None = Field(
        None,
        ge=1,
        le=10**9,
        description="The run's duration, in optimiser steps. A run needs `steps`, `epochs` or `minutes`, and "
        "ends at the first that it reaches.",
    )
    epochs: int | None = Field(
        None, ge=1, le=10**6, description="The run's duration, in passes over the training samples."
    )
    minutes: float | None = Field(
        None,
        gt=0,
        le=10**7,
        description="The run's duration, in minutes, including loading. The schedule is fitted into it.",
    )
    seed: int = Field(
        0, ge=0, lt=2**63, description="The random seed of the initial weights, batches and augmentation."
    )

    device: str = Field(
        "auto",
        description="The device: `cpu`, `cuda`, `cuda:N` or `mps`. `auto` takes CUDA, or else MPS, or else "
        "the CPU.",
    )
    precision: Annotated[str, one_of(("auto", "bf16", "fp32"))] = Field(
        "auto",
        description="The floating-point precision. `auto` trains in bfloat16 where the hardware supports it, "
        "and otherwise in float32. With `auto`, embedding uses float16 on a CUDA GPU, and float32 elsewhere.",
    )
    workers: int | None = Field(
        None,
        ge=0,
        le=256,
        description="The number of loader processes that stream clips from disk. Without it, there is one "
        "for each core, up to 16.",
    )
    memory_gb: float | None = Field(
        None,
        ge=0,
        description="The memory, in GB, that decoded frames may take on each machine, counting each "
        "process's copy. A larger training set streams from disk. Without it, they may take half of the "
        "memory that is free and that a step does not need. A set that fits on the GPU stays there.",
    )
    save_seconds: float = Field(
        15.0,
        ge=0,
        description="The time between checkpoints, in seconds. It grows if saving is slow, and 0 saves after "
        "every step.",
    )
    compile: bool = Field(
        False, description="Whether to compile the backbone, and a GPU's augmentation, with `torch.compile`."
    )
    chunk_clips: int = Field(
        0,
        ge=0,
        le=10**6,
        description="The gradient cache's chunk size, in clips. Only one chunk's activations are held at a "
        "time, at the cost of a second forward pass. 0 turns the cache off.",
    )

    @field_validator("image_model")
    @classmethod
    def _check_known_to_timm(cls, name: str, info: ValidationInfo) -> str:
        name = name.lower()
        if info.data.get("backbone") not in list_backbones("timm"):
            return name  # The key is unused, and importing timm is slow.
        known = list_image_models(include_pretrained_tags=True)
        if name not in known:
            close = ", ".join(get_close_matches(name, known)) or DEFAULT_IMAGE_MODEL
            raise ValueError(f"timm has no such model. Give a name from timm.list_models(), such as {close}")
        return name

    @field_validator("hf_config")
    @classmethod
    def _check_fits_backbone(cls, text: str | None, info: ValidationInfo) -> str | None:
        name = info.data.get("backbone")
        if name is None:  # The backbone is wrong, which is reported first.
            return text
        if text is None:
            if name in list_backbones("transformers"):
                raise ValueError(f"the backbone {name} needs it. Give --weights hf:NAME")
            return None
        family = FAMILIES[parse_config(text)["model_type"]]
        suitable = ["hf_video"] if family.reads_video else ["hf_image", "image_motion"]
        if name not in suitable:
            raise ValueError(f"{family.title} needs the backbone {' or '.join(suitable)}, and not {name}")
        return text

    @field_validator("norm")
    @classmethod
    def _check_fits_weights(cls, norm: str, info: ValidationInfo) -> str:
        is_student = METHODS[info.data.get("method", DEFAULT_METHOD)].learns_from_teacher
        if norm == "group" and info.data.get("weights") and not is_student:
            raise ValueError("existing weights need their own norms. Set it to batch or frozen")
        return norm

    @field_validator("whiten")
    @classmethod
    def _check_streams_are_whitened(cls, whiten: bool, info: ValidationInfo) -> bool:
        if not whiten and info.data.get("backbone") == "image_motion":
            raise ValueError("the backbone image_motion joins its streams by whitening them. Leave it true")
        return whiten

    @field_validator("frames")
    @classmethod
    def _check_holds_whole_blocks(cls, frames: int, info: ValidationInfo) -> int:
        block_frames = info.data.get("block_frames")
        if block_frames and frames % block_frames:
            raise ValueError(f"it must be a multiple of block_frames, which is {block_frames}")
        return frames

    @field_validator("milestones")
    @classmethod
    def _check_fractions(cls, text: str | None) -> str | None:
        for word in (text or "").split():
            if not _FRACTION.fullmatch(word):
                raise ValueError("it must be fractions between 0 and 1 with spaces between, such as 0.6 0.8")
        return text

    @property
    def short_side(self) -> int:
        """The short side, in pixels, to which frames are scaled before they are cropped."""
        return self.read_size or self.size * 5 // 4

    @property
    def framing(self) -> Framing:
        """How a finished model's frames are cropped and resized."""
        return Framing(self.size, self.short_side, self.test_crop, self.interpolation)

    @property
    def streams(self) -> StreamSpec:
        """The keys that shape the backbone `image_motion`."""
        return StreamSpec(**self.model_dump(include=set(StreamSpec._fields)))

    @property
    def num_time_terms(self) -> int:
        """The length of a sample's embedding, as a multiple of the length of a clip's."""
        return NUM_SAMPLE_TERMS if self.time_order else 1

    @property
    def reads_stills(self) -> bool:
        """Whether the encoder sees each frame alone, so that a still image is a fair input."""
        backbone, view = INSTALLED_BACKBONES[self.backbone], VIEWS[self.view]
        reads_motion = view.reads_flow or view.extra_frames > 0
        return (self.frames == 1 or backbone.is_per_frame) and not reads_motion and not backbone.reads_points

    @property
    def reads_single_frames(self) -> bool:
        """Whether a clip is one plain frame."""
        return self.frames == 1 and self.reads_stills

    @property
    def test_short_side(self) -> int:
        """The short side, in pixels, to which frames are scaled as they are decoded for a finished model.

        Scaling twice moves a pretrained model's vector, so in float32 its own filter gets every pixel.
        """
        is_exact = bool(self.hf_config) and self.precision == "fp32" and self.reads_single_frames
        return _MAX_READ_SIZE if is_exact else self.short_side

    @property
    def min_store_size(self) -> int:
        """The short side, in pixels, below which the stored frames must not have been shrunk."""
        return self.short_side if self.hf_config else 0

    def unused_keys(self) -> dict[str, str]:
        unused = {}
        if not INSTALLED_BACKBONES[self.backbone].uses_image_model:
            unused["image_model"] = f"backbone is {self.backbone}"
        elif self.hf_config:
            unused["image_model"] = "the image model is one of transformers"
        if self.backbone != "image_motion":
            unused |= dict.fromkeys(StreamSpec._fields, f"backbone is {self.backbone}")
        if not self.reads_single_frames:
            unused["min_change"] = "a clip is more than one frame"
        if self.view == "flow":
            unused["second_look"] = "view is flow"
        if self.output_width:
            unused["whiten"] = "output_width is set"
        if self.schedule != "steps":
            unused["milestones"] = f"schedule is {self.schedule}"
        if self.optimizer not in ("adam", "adamw"):
            unused["adam_beta2"] = f"optimizer is {self.optimizer}"
        if self.optimizer == "rmsprop":
            unused["optimizer_momentum"] = "optimizer is rmsprop"
        return unused

    def compute_learning_rate(self, position: float) -> float:
        """Returns the learning rate when this fraction of the schedule, from 0 to 1, is done."""
        milestones = [float(word) for word in (self.milestones or "").split()]
        return self.learning_rate * compute_lr_factor(position, self.warmup, self.schedule, milestones)

    def compute_weight_decay(self, progress: float) -> float:
        """Returns the weight decay when this fraction of the run, from 0 to 1, is done."""
        final = self.weight_decay if self.final_weight_decay is None else self.final_weight_decay
        return final + (self.weight_decay - final) * SCHEDULES["cosine"](progress)

    def compute_max_steps(self, samples: int) -> int | None:
        """Returns the step at which `steps` or `epochs` ends a run on this many samples, if either is set."""
        limits = []
        if self.steps is not None:
            limits.append(self.steps)
        if self.epochs is not None:
            limits.append(self.epochs * max(1, samples // self.batch_size))
        return min(limits, default=None)
