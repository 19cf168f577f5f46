"""Losses over a matrix of similarities, chosen by name."""

from collections.abc import Callable

from torch import Tensor

from vclcli.core.losses.nt_xent import nt_xent

LOSSES: dict[str, Callable[[Tensor, Tensor, float], Tensor]] = {"nt_xent": nt_xent}
