"""Losses by name. Each is built from a similarity and a `Tuning`, and is called on a `Pairing`."""

from vclcli.core.losses.alignment import Byol, SimSiam, VicReg
from vclcli.core.losses.base import Loss
from vclcli.core.losses.binary import Jsd, Nce
from vclcli.core.losses.margin import Lifted, Pair, Triplet
from vclcli.core.losses.softmax import Debiased, Decoupled, HardNegative, InfoNce, MilNce, NPair, NtXent

LOSSES: dict[str, type[Loss]] = {
    "nt_xent": NtXent,
    "info_nce": InfoNce,
    "n_pair": NPair,
    "mil_nce": MilNce,
    "decoupled": Decoupled,
    "debiased": Debiased,
    "hard_negative": HardNegative,
    "nce": Nce,
    "jsd": Jsd,
    "pair": Pair,
    "triplet": Triplet,
    "lifted": Lifted,
    "byol": Byol,
    "simsiam": SimSiam,
    "vicreg": VicReg,
}
