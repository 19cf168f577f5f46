"""Instance discrimination, the method behind SimCLR, MoCo, BYOL and their relatives."""

from dataclasses import replace
from typing import Annotated

import torch
from pydantic import Field, ValidationInfo, field_validator
from torch import nn

from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.projections.mlp import PerStreamHead, build_predictor
from vclcli.data.loading.batches import Batch
from vclcli.methods.base import Method, Run, StepResult
from vclcli.methods.options import ClipOptions, ContrastOptions
from vclcli.methods.schemes import SCHEMES, OnlineNetworks, SchemeOptions
from vclcli.support.settings import one_of


class InstanceOptions(SchemeOptions, ContrastOptions, ClipOptions):
    """The recipe keys of the method `instance`."""

    encoder: Annotated[str, one_of(SCHEMES)] = Field(
        "end_to_end",
        description="The source of negatives: the other clips of the batch (`end_to_end`), a memory `bank`, "
        "the queue of a `momentum` encoder, or near bank rows outside the clip's `cluster`.",
    )
    clips: int | None = Field(
        None,
        ge=1,
        le=64,
        description="The number of clips that a batch holds of each sample. Without it, that is 1 with a "
        "memory bank and 2 otherwise.",
    )
    predictor_width: int = Field(
        0,
        ge=0,
        le=16384,
        description="The hidden dimension of the predictor that follows the projection head, as in BYOL and "
        "SimSiam. At 0, there is no predictor.",
    )

    @field_validator("clips")
    @classmethod
    def _check_enough_clips(cls, clips: int | None, info: ValidationInfo) -> int | None:
        scheme = info.data.get("encoder", "end_to_end")
        if clips is not None and clips < SCHEMES[scheme].min_clips:
            raise ValueError(f"with encoder {scheme} it must be at least 2")
        return clips

    def unused_keys(self) -> dict[str, str]:
        all_scheme_keys = {key for scheme in SCHEMES.values() for key in scheme.recipe_keys}
        ignored = all_scheme_keys.difference(SCHEMES[self.encoder].recipe_keys)
        return super().unused_keys() | dict.fromkeys(ignored, f"encoder is {self.encoder}")


class InstanceDiscrimination(Method):
    """Instance discrimination draws the clips of one video together, and pushes those of other videos away.

    It takes any sampler, source of negatives, projection head and loss. If the backbone has several streams,
    each has a head and a loss of its own, so that neither can rely on the other. The recipe `quick` and these
    published recipes are settings of this method:

    - `instdisc` (Wu et al. 2018) contrasts a clip with a memory bank, by noise-contrastive estimation.
      Paper: <https://arxiv.org/abs/1805.01978>
    - `moco` (He et al. 2020, with the MLP head of v2) takes keys from a momentum encoder, and negatives from
      a queue. Paper: <https://arxiv.org/abs/1911.05722>
    - `simclr` (Chen et al. 2020) contrasts two augmentations of one clip with the other clips of the batch.
      Paper: <https://arxiv.org/abs/2002.05709>
    - `cvrl` (Qian et al. 2021) contrasts two clips whose gap is more often short than long. All frames of a
      clip get the same augmentation. Paper: <https://arxiv.org/abs/2008.03800>
    - `byol` (Grill et al. 2020) predicts a momentum encoder's embedding of another clip, and has no
      negatives. Paper: <https://arxiv.org/abs/2006.07733>. Using more than two clips follows Feichtenhofer et
      al. 2021, <https://arxiv.org/abs/2104.14558>.
    - `simsiam` (Chen and He 2021) avoids collapse with only a predictor and a stop-gradient.
      Paper: <https://arxiv.org/abs/2011.10566>
    - `vicreg` (Bardes et al. 2022) avoids collapse by regularising the embeddings' variance and covariance.
      Paper: <https://arxiv.org/abs/2105.04906>
    - `local-aggregation` (Zhuang et al. 2019) treats near clips that share a k-means cluster as positives.
      Paper: <https://arxiv.org/abs/1903.12355>

    Departures: The two augmented images of an image method become two clips from different times in a video,
    unless `sampler` is `same`. With `--paper`, `moco`, `simclr` and `byol` take the video settings of
    Feichtenhofer et al., and `moco-image` and `simclr-image` have those for ImageNet. The single recipes
    differ from their papers as follows:

    - In `instdisc`, all clips of a batch share the same noise rows.
    - In `moco`, keys are normalised with the batch-norm statistics of earlier batches, in place of a shuffle
      across GPUs. A video's own keys in the queue are not used as negatives.
    - In `simclr` and `cvrl`, the loss is averaged over the two directions. No batch norm follows the head.
    - In `byol`, the loss is averaged over pairs of clips, so that it does not grow with `clips`.
    - In `simsiam`, no batch norm follows the head, and the predictor's learning rate decays like the others.
    - In `vicreg`, both branches share their batch-norm statistics and their chance of a blur, and no clip is
      solarised.
    - `local-aggregation` warms up with its own loss in place of NCE, and a sample's own bank row always
      counts among its neighbours. Its learning rate drops at fixed times, and not when a score levels off.
    """

    Options = InstanceOptions

    def __init__(self, encoder: ClipEncoder, options: InstanceOptions, run: Run) -> None:
        super().__init__(encoder, options, run)
        scheme_class = SCHEMES[options.encoder]
        num_clips = scheme_class.min_clips if options.clips is None else options.clips
        self.sampler = options.build_sampler(num_clips)

        stream_widths = encoder.backbone.stream_widths
        self.head: nn.Module
        if len(stream_widths) > 1:
            self.head = PerStreamHead(stream_widths, options.build_head)
        else:
            self.head = options.build_head(encoder.width)

        # The predictor and the scheme see the streams' embeddings concatenated.
        embedding_size = len(stream_widths) * options.projection_size
        scheme_options = options.model_copy(update={"projection_size": embedding_size})
        self.predictor = build_predictor(embedding_size, options.predictor_width)
        self.scheme = scheme_class(OnlineNetworks(encoder, self.head, self.predictor), scheme_options, run)
        self.losses = nn.ModuleList(options.build_loss() for _ in stream_widths)

    def step(self, batch: Batch) -> StepResult:
        pairing, pooled, projected = self.scheme(batch)
        stream_anchors = pairing.anchors.chunk(len(self.losses), dim=1)
        stream_candidates = pairing.candidates.chunk(len(self.losses), dim=1)
        stream_losses = [
            loss(replace(pairing, anchors=anchors, candidates=candidates))
            for loss, anchors, candidates in zip(self.losses, stream_anchors, stream_candidates, strict=True)
        ]
        return StepResult(torch.stack(stream_losses).mean(), pooled, projected)
