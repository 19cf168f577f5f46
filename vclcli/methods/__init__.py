"""The training methods, by the name that a recipe's `method` key gives.

A method chooses which clips a batch holds, and turns a batch into a loss. Most are put together from shared
parts: a sampler, a source of negatives (`schemes.py`), a projection head and a loss (`options.py`).
"""

from vclcli.methods.adapt import Adapt
from vclcli.methods.appearance import Appearance
from vclcli.methods.base import Method
from vclcli.methods.classify import Classify
from vclcli.methods.cmc import Cmc
from vclcli.methods.coclr import Coclr
from vclcli.methods.dim import DeepInfoMax
from vclcli.methods.distill import Distill
from vclcli.methods.ground import Ground
from vclcli.methods.instance import InstanceDiscrimination
from vclcli.methods.levjepa import LeVJepa
from vclcli.methods.localizers import EzVsl, Lvs
from vclcli.methods.mm_sada import MmSada
from vclcli.methods.mmv import Avc, MilNce, Mmv
from vclcli.methods.multitask import Multitask
from vclcli.methods.pcl import Pcl
from vclcli.methods.pirl import Pirl
from vclcli.methods.predictive import Cpc, Dpc, MemDpc
from vclcli.methods.seco import Seco
from vclcli.methods.slic import Slic
from vclcli.methods.speednet import SpeedNet
from vclcli.methods.spread import LabelPropagation
from vclcli.methods.swav import Swav
from vclcli.methods.sync import Sync
from vclcli.methods.tclr import Tclr
from vclcli.methods.tcn import Tcn
from vclcli.methods.timeline import Timeline
from vclcli.methods.vicc import Vicc
from vclcli.methods.videomae import VideoMae
from vclcli.methods.vjepa import VJepa
from vclcli.methods.wang_gupta import WangGupta
from vclcli.support.plugins import Registry

_BUILT_IN: dict[str, type[Method]] = {
    "instance": InstanceDiscrimination,
    "adapt": Adapt,
    "sync": Sync,
    "distill": Distill,
    "pirl": Pirl,
    "cmc": Cmc,
    "swav": Swav,
    "pcl": Pcl,
    "dim": DeepInfoMax,
    "cpc": Cpc,
    "dpc": Dpc,
    "memdpc": MemDpc,
    "tcn": Tcn,
    "wang_gupta": WangGupta,
    "multitask": Multitask,
    "seco": Seco,
    "speednet": SpeedNet,
    "coclr": Coclr,
    "tclr": Tclr,
    "vicc": Vicc,
    "slic": Slic,
    "videomae": VideoMae,
    "vjepa": VJepa,
    "levjepa": LeVJepa,
    "avc": Avc,
    "mil_nce": MilNce,
    "mmv": Mmv,
    "ground": Ground,
    "lvs": Lvs,
    "ez_vsl": EzVsl,
    "appearance": Appearance,
    "classify": Classify,
    "timeline": Timeline,
    "spread": LabelPropagation,
    "mm_sada": MmSada,
}
METHODS = Registry("vclcli.methods", _BUILT_IN, Method)
