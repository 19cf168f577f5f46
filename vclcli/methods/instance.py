"""Instance discrimination: clips of one video attract, and those of other videos repel."""

from typing import Annotated

import torch
from pydantic import Field

from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.encoders.end_to_end import encode_end_to_end
from vclcli.core.losses import LOSSES
from vclcli.core.projections import PROJECTIONS
from vclcli.core.similarity import SIMILARITIES
from vclcli.data.batches import Batch
from vclcli.data.sampling import SAMPLERS
from vclcli.methods.base import Method, StepResult
from vclcli.support.settings import Settings, one_of


class InstanceOptions(Settings):
    sampler: Annotated[str, one_of(SAMPLERS)] = "anywhere"
    projection: Annotated[str, one_of(PROJECTIONS)] = "mlp"
    projection_layers: int = Field(1, ge=0, le=8)
    projection_width: int = Field(512, ge=1, le=16384)
    projection_size: int = Field(128, ge=1, le=16384)
    similarity: Annotated[str, one_of(SIMILARITIES)] = "cosine"
    loss: Annotated[str, one_of(LOSSES)] = "nt_xent"
    temperature: float = Field(0.1, gt=0)


class InstanceDiscrimination(Method):
    """SimCLR on clips. With the `gap` sampler it is CVRL (Qian et al. 2021)."""

    Options = InstanceOptions

    def __init__(self, encoder: ClipEncoder, options: InstanceOptions) -> None:
        super().__init__(encoder, options)
        self.options = options
        self.sampler = SAMPLERS[options.sampler]
        self.head = PROJECTIONS[options.projection](
            encoder.width, options.projection_size, options.projection_width, options.projection_layers
        )

    def step(self, batch: Batch) -> StepResult:
        encoded = encode_end_to_end(self.encoder, self.head, batch.clips.flatten(0, 1))
        videos = batch.samples.repeat_interleave(batch.clips.shape[1])
        # Half precision is too coarse for similarities that a small temperature then magnifies.
        with torch.autocast(videos.device.type, enabled=False):
            similarities = SIMILARITIES[self.options.similarity](encoded.projected, encoded.projected)
            loss = LOSSES[self.options.loss](similarities, videos, self.options.temperature)
        return StepResult(loss, encoded.pooled)
