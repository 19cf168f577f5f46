"""The flags that say where ReID embeddings come from: pretrained weights, a new run or an earlier one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from vclcli.support.errors import UsageError, require
from vclcli.support.files import StrPath
from vclcli.tasks.track.video_pass import VideoPass
from vclcli.tracking.io.inputs import SequenceInputs
from vclcli.tracking.presets import is_default_preset
from vclcli.tracking.settings import TrackerConfig
from vclcli.training.recipes.files import merge_overrides

if TYPE_CHECKING:
    from vclcli.tracking.reid.appearance import AppearanceSource


@dataclass(frozen=True)
class AppearanceFlags:
    """The arguments of `track` of the same names. `training` has those of `steps`, `minutes` and `seed`."""

    weights: StrPath | None
    learn: bool
    resume: bool
    checkpoint: StrPath | None
    training: Mapping[str, object]

    @property
    def uses_appearance(self) -> bool:
        """Whether the detections get embeddings."""
        return bool(self.learn or self.checkpoint or self.weights)

    def check(self, preset: str, has_lidar: bool) -> None:
        """Refuses flags that contradict each other."""
        if self.learn and self.checkpoint and not self.resume:
            raise UsageError(
                "--learn trains a model, and --checkpoint reuses one. Give only one, or add --resume to "
                "carry that run on."
            )
        if not self.learn and (self.training or self.resume):
            raise UsageError(
                "--steps, --minutes, --seed and --resume are for --learn. Add that, or leave them out."
            )
        if self.checkpoint and self.weights and not self.learn:
            raise UsageError("--checkpoint and --weights each name a model. Give only one.")
        require(not (self.weights and has_lidar), "--weights is for images. With --lidar, use --learn alone.")
        if self.uses_appearance and not is_default_preset(preset):
            raise UsageError(f"--preset {preset}: only the default preset uses appearance. Leave it out.")

    def split_settings(
        self, settings: Mapping[str, object] | None
    ) -> tuple[dict[str, object], dict[str, object]]:
        """Returns the tracker's keys, and those of the recipe or of the weights' encoder."""
        values = merge_overrides(settings)
        recipe_keys = values.keys() - TrackerConfig.model_fields if self.learn else set()
        if self.weights and not self.learn:
            from vclcli.methods.base import ENCODER_KEYS

            recipe_keys = set(ENCODER_KEYS)
        return (
            {key: value for key, value in values.items() if key not in recipe_keys},
            {key: value for key, value in values.items() if key in recipe_keys},
        )

    def add_embeddings(
        self,
        sequences: list[SequenceInputs],
        video_pass: VideoPass,
        tracker_overrides: Mapping[str, object],
        recipe_overrides: Mapping[str, object],
        device: str,
    ) -> "AppearanceSource":
        """Makes the pass over each video, and gives the detections their embeddings, in place."""
        # It imports torch, which tracking by motion alone must not wait for.
        from vclcli.tracking.reid import appearance

        if self.learn:
            keys = merge_overrides({**recipe_overrides, **self.training}, device=device, weights=self.weights)
            return appearance.learn_appearance(
                sequences, video_pass.run, tracker_overrides, keys, resume=self.resume, run=self.checkpoint
            )
        if self.checkpoint:
            return appearance.reuse_appearance(sequences, video_pass.run, self.checkpoint, device)
        assert self.weights
        return appearance.use_pretrained_appearance(
            sequences, video_pass.run, self.weights, recipe_overrides, device
        )
