"""Deep InfoMax (DIM)."""

from pydantic import Field

from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.losses.pairing import Pairing
from vclcli.data.loading.batches import Batch
from vclcli.methods.base import Method, Run, StepResult
from vclcli.methods.options import ClipOptions, ContrastOptions
from vclcli.support.reporting import log


class DimOptions(ContrastOptions, ClipOptions):
    """The recipe keys of the method `dim`."""

    clips: int = Field(
        1,
        ge=1,
        le=2,
        description="The number of clips that a batch holds of each sample. With 2, each clip's global "
        "embedding is matched with the other clip's local features.",
    )
    local_stage: int = Field(
        2,
        ge=1,
        le=16,
        description="The backbone stage, counted from 1, whose feature map gives the local features. An "
        "earlier stage has a smaller receptive field.",
    )


class DeepInfoMax(Method):
    """Deep InfoMax (Hjelm et al. 2019) maximises the mutual information of global and local features.

    A clip's global embedding must tell the cells of its own early feature map from those of other videos.
    With `clips: 2`, the embedding and the cells come from different clips of the video, as in AMDIM (Bachman
    et al. 2019).

    Paper: <https://arxiv.org/abs/1808.06670>

    Departures: Only the local objective is used, without prior matching. A timm model counts as one stage, so
    its local features are the cells of its last feature map. With `--paper`, the backbone is still `small`,
    where the paper has a DCGAN encoder or AlexNet.
    """

    Options = DimOptions

    def __init__(self, encoder: ClipEncoder, options: DimOptions, run: Run) -> None:
        super().__init__(encoder, options, run)
        stage_widths = encoder.backbone.compute_stage_widths(run.frames, run.size)
        self.stage = min(options.local_stage, len(stage_widths)) - 1
        if self.stage == len(stage_widths) - 1:
            log.warning(
                "The local features come from the backbone's last stage, so each may see the whole clip."
            )
        self.sampler = options.build_sampler(options.clips)
        self.head = options.build_head(encoder.width)
        self.local_head = options.build_head(stage_widths[self.stage])
        self.loss = options.build_loss()

    def step(self, batch: Batch) -> StepResult:
        encoded = self.encoder.encode(batch.flat_clips, [self.stage])
        global_embeddings = self.head(encoded.features).unflatten(0, batch.shape)  # (B, V, D)
        embedding_size = global_embeddings.shape[-1]
        cells = encoded.maps[0].movedim(1, -1).flatten(0, 3)
        local_embeddings = self.local_head(cells).view(*batch.shape, -1, embedding_size)  # (B, V, cells, D)
        cell_samples = batch.samples.repeat_interleave(local_embeddings.shape[2])

        # With two clips, the flip pairs each clip with the cells of the other.
        pairs = zip(global_embeddings.unbind(1), local_embeddings.flip(1).unbind(1), strict=True)
        losses = [
            self.loss(Pairing.across(anchors, batch.samples, candidates.flatten(0, 1), cell_samples))
            for anchors, candidates in pairs
        ]
        loss = sum(losses[1:], start=losses[0]) / len(losses)
        return StepResult(loss, encoded.pooled, global_embeddings[:, 0])
