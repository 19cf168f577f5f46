"""Losses by name. Each is built from a `Similarity` and a `LossConfig`, and is called on a `Pairing`."""

from vclcli.core.losses.alignment import ByolLoss, SimSiamLoss, VicRegLoss
from vclcli.core.losses.base import Loss
from vclcli.core.losses.binary import JsdLoss, NceLoss
from vclcli.core.losses.margin import ContrastivePairLoss, LiftedStructureLoss, TripletLoss
from vclcli.core.losses.sigreg import SigRegLoss
from vclcli.core.losses.softmax import (
    DebiasedLoss,
    DecoupledLoss,
    HardNegativeLoss,
    InfoNceLoss,
    MilNceLoss,
    NPairLoss,
    NtXentLoss,
)

LOSSES: dict[str, type[Loss]] = {
    "nt_xent": NtXentLoss,
    "info_nce": InfoNceLoss,
    "n_pair": NPairLoss,
    "mil_nce": MilNceLoss,
    "decoupled": DecoupledLoss,
    "debiased": DebiasedLoss,
    "hard_negative": HardNegativeLoss,
    "nce": NceLoss,
    "jsd": JsdLoss,
    "pair": ContrastivePairLoss,
    "triplet": TripletLoss,
    "lifted": LiftedStructureLoss,
    "byol": ByolLoss,
    "simsiam": SimSiamLoss,
    "vicreg": VicRegLoss,
    "sigreg": SigRegLoss,
}
