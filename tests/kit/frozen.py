"""A small model that reads single frames, as a frozen image model does."""

import vclcli
from vclcli.data.store.entry_format import StoreSettings

FRAME_SETTINGS = {
    "backbone": "late_fusion",
    "image_model": "test_resnet",
    "view": "rgb",
    "size": 32,
    "frames": 1,
    "fps": 25,
    "test_clips": 2,
}


def list_frame_model_flags(needs, **changes):
    settings = [
        word for item in (FRAME_SETTINGS | changes).items() for word in ("--set", "{}={}".format(*item))
    ]
    return ["--weights", needs("adapt")["weights"], *settings]


def load_sampling_model(weights, size=40):
    model = vclcli.load(weights=weights, settings=FRAME_SETTINGS, device="cpu")
    model.store_settings, model.min_store_size = StoreSettings(size, sampled_frames=2), size
    return model
