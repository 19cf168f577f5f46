"""A method's look at plain clips of its training samples, before the first step."""

from collections.abc import Callable
from contextlib import closing

import torch
from torch import Tensor

from vclcli.core.transfer import sent
from vclcli.data.samples import Samples
from vclcli.data.sampling import Integers
from vclcli.methods.base import Method
from vclcli.tasks.plain_clips import PlainClips
from vclcli.training.device import choose_precision, share_of
from vclcli.training.recipe import RunSettings


@torch.no_grad()
def let_study(method: Method, settings: RunSettings, samples: Samples, device: torch.device) -> None:
    def survey(measure: Callable[[Tensor], Tensor], numbers: Integers) -> Tensor:
        plain, share = PlainClips(settings, method.views(), device), share_of(len(numbers), device)
        own, dtype = samples[numbers[share.rows(len(numbers))]], choose_precision(settings.precision, device)
        places, values = [], []
        with closing(plain.read(own, method.studied_clips, "Looking at the footage")) as batches:
            for place, raws in batches:
                places.append(sent(torch.from_numpy(place), device))
                with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
                    values.append(measure(plain.cropped(raws)[0]).float())
        rows = torch.cat(places)
        sums = values[0].new_zeros(len(own), values[0].shape[1]).index_add_(0, rows, torch.cat(values))
        return share.gathered(sums / rows.bincount()[:, None])

    method.eval().study(survey)
    method.train()
