"""Detects objects in a video with a pretrained detector from Hugging Face."""

from pathlib import Path

import numpy as np
import torch

from vclcli.core.backbones.hf_families import import_transformers
from vclcli.media.frames import FrameReader
from vclcli.media.packets import UInt8Array
from vclcli.media.stretch import Stretch
from vclcli.support.errors import VclError, first_line
from vclcli.support.files import absolute_path
from vclcli.support.reporting import log, progress_bar
from vclcli.tracking.box_table import BoxTable, concat_and_sort, make_2d_table, make_empty_table
from vclcli.tracking.boxes import SPACE_2D
from vclcli.tracking.io.footage import Size, probe_video
from vclcli.training.device import choose_device, tune_for_throughput

_SHORT_SIDE = 640
_MIN_SCORE = 0.3
_DECIMALS = 4


class Detector:
    """An object detector from the `transformers` library.

    Args:
        name: A model's name on the Hugging Face hub, or a local folder. No code is run from either.
        device: The name of the device to run on.
    """

    def __init__(self, name: str, device: str) -> None:
        self._device = choose_device(device)
        tune_for_throughput(self._device)
        log.info("Detector: %s", name)
        source = str(absolute_path(name)) if absolute_path(name).is_dir() else name
        library = import_transformers()
        try:
            self._processor = library.AutoImageProcessor.from_pretrained(source, trust_remote_code=False)
            self._model = library.AutoModelForObjectDetection.from_pretrained(source, trust_remote_code=False)
        except Exception as error:  # The hub's client raises errors of many classes.
            raise VclError(
                f"{name}: this detector could not be loaded ({first_line(error).rstrip('.')}). Check the "
                "network, or give a model's folder as --detector."
            ) from error
        self._model.to(self._device).eval()

    @torch.inference_mode()
    def detect(self, path: Path, stretch: Stretch | None = None) -> BoxTable:
        """Returns the detections in a video or a folder of frames, or in a stretch of it, in its pixels."""
        reader = FrameReader(path, _SHORT_SIDE, stretch)
        size = probe_video(path).pixel_size
        tables = [make_empty_table(is_3d=False)]
        with progress_bar("Detecting") as show:
            for frame, image in enumerate(reader, stretch.frame_numbers.start if stretch else 0):
                tables.append(self._detect_in_frame(frame, image, size))
                show(0, f"frame {frame + 1:,}")
        return concat_and_sort(tables)

    def _detect_in_frame(self, frame: int, image: UInt8Array, size: Size) -> BoxTable:
        # A model that takes any size is spared an enlarged image, unless the image is tiny.
        takes_any_size = bool(self._processor.size.get("shortest_edge"))
        options = {"do_resize": False} if takes_any_size and min(image.shape[:2]) >= _SHORT_SIDE // 2 else {}
        inputs = self._processor(images=image, return_tensors="pt", **options).to(self._device)
        width, height = size
        (output,) = self._processor.post_process_object_detection(
            self._model(**inputs), threshold=_MIN_SCORE, target_sizes=[(height, width)]
        )
        boxes = output["boxes"].cpu().double().numpy().round(_DECIMALS)
        class_names = self._model.config.id2label
        detections = make_2d_table(
            frames=np.full(len(boxes), frame),
            ids=np.full(len(boxes), -1),
            labels=np.array([class_names[index] for index in output["labels"].tolist()], object),
            scores=output["scores"].cpu().double().numpy().round(_DECIMALS),
            box2d=boxes,
        )
        return detections[SPACE_2D.is_valid(boxes)]
