"""Computes heatmaps with SigLIP's patches: of the thing that is heard, or of the thing that words name."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from vclcli.core.backbones.patches import PatchEncoder
from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.grounding import compute_heatmaps, compute_name_shares, compute_presence
from vclcli.data.augment.framing import crop_and_resize
from vclcli.data.store.reader import StoredVideo
from vclcli.inference.heatmaps import Heatmap
from vclcli.methods.ground import GroundNetworks
from vclcli.training.fast_copies import FastCopies, may_use_fast_copies
from vclcli.training.recipes.run_settings import RunSettings

PRESENT_SCORE = 0.5
_BROAD_TEMPERATURE = 3


class Grounder:
    """Looks for named things in the uncropped frames of stored videos.

    Args:
        encoder: SigLIP.
        regions: The DINOv2 that tells which patches belong together, if there is one.
        names: SigLIP's unit vectors (K, D) of the names of things, among which each patch chooses.
        settings: The encoder's settings.
    """

    def __init__(
        self, encoder: ClipEncoder, regions: PatchEncoder | None, names: Tensor, settings: RunSettings
    ) -> None:
        self._patches = PatchEncoder.from_encoder(encoder)
        self._regions = regions
        self._names = names
        self._framing = settings.framing._replace(mode="whole")
        self._fast_copies = FastCopies() if may_use_fast_copies(settings, names.device) else None

    @torch.inference_mode()
    def find_sound(
        self, networks: GroundNetworks, video: StoredVideo, times: Sequence[float]
    ) -> list[Heatmap]:
        """Returns the heatmap of what is heard around each time, in seconds."""
        seconds = min(networks.options.sound_seconds, video.header.picture_seconds)
        waveforms = torch.from_numpy(np.stack([video.read_audio(time, seconds) for time in times]))
        # Near the ends of a video, and all through a short one, several times have the same audio.
        distinct, rows = waveforms.unique_consecutive(dim=0, return_inverse=True)
        sounds = networks.sound(distinct.to(self._names.device))[rows]
        queries = networks.namer(sounds)
        return self._find(video, times, self._names, queries, networks.namer(sounds, _BROAD_TEMPERATURE))

    @torch.inference_mode()
    def find_phrase(self, phrase: Tensor, video: StoredVideo, times: Sequence[float]) -> list[Heatmap]:
        """Returns the heatmap at each time of a phrase, whose unit vector (D,) joins the other names."""
        names = torch.cat([phrase[None].to(self._names.device), self._names])
        queries = one_hot(names.new_zeros(len(times), dtype=torch.long), len(names)).float()
        return self._find(video, times, names, queries, queries)

    def _find(
        self,
        video: StoredVideo,
        times: Sequence[float],
        names: Tensor,
        queries: Tensor,
        broad_queries: Tensor,
    ) -> list[Heatmap]:
        is_still_image = video.header.frames == 1
        pixels = video.read_frames(np.array(times[:1] if is_still_image else times), self._framing.size)
        frames = crop_and_resize(torch.from_numpy(pixels).to(names.device)[:, :, None] / 255, self._framing)
        vectors = self._encode(self._patches, frames, len(times))
        regions = None if self._regions is None else self._encode(self._regions, frames, len(times))
        heatmaps = compute_heatmaps(vectors, names, queries, broad_queries, regions).cpu().numpy()
        scores = compute_presence(compute_name_shares(vectors, names), queries).tolist()
        input_size = (self._framing.size, self._framing.size)
        return [
            Heatmap(values, input_size, are_patches=True, score=score, default_min_score=PRESENT_SCORE)
            for values, score in zip(heatmaps, scores, strict=True)
        ]

    def _encode(self, encoder: PatchEncoder, frames: Tensor, count: int) -> Tensor:
        """Returns `count` rows of vectors. Those of a single frame are repeated."""
        run = encoder if self._fast_copies is None else self._fast_copies.get(encoder)
        vectors: Tensor = run(frames)
        return vectors.expand(count, -1, -1)
