"""Losses without negatives. Each has its own measure of distance, so none reads the similarity."""

from torch import Tensor
from torch.nn.functional import cosine_similarity, mse_loss

from vclcli.core.losses.base import Loss
from vclcli.core.pairing import Pairing


class SimSiam(Loss):
    """Chen and He 2021: minus the cosine to a target that gets no gradient, averaged over both directions."""

    def measure(self, pairing: Pairing) -> Tensor:
        predictions, targets = pairing.pairs()
        return -cosine_similarity(predictions, targets.detach()).mean()


class Byol(SimSiam):
    """Grill et al. 2020: 2 - 2 cos, summed over both directions."""

    def measure(self, pairing: Pairing) -> Tensor:
        return 2 * (2 + 2 * super().measure(pairing))


class VicReg(Loss):
    """Bardes et al. 2022: pairs agree, every feature varies, and no two features go together."""

    def measure(self, pairing: Pairing) -> Tensor:
        branches, tuning = pairing.one_way().pairs(), self.tuning
        loss = tuning.invariance_weight * mse_loss(*branches)
        for branch in branches:
            count, size = branch.shape
            centred = (branch - branch.mean(dim=0)) / max(count - 1, 1) ** 0.5
            variances = centred.square().sum(dim=0)
            # The sum of squared covariances, by whichever of the two Gram matrices is smaller.
            gram = centred @ centred.T if count < size else centred.T @ centred
            loss = loss + tuning.variance_weight * (1 - (variances + 1e-4).sqrt()).relu().mean() / 2
            loss = loss + tuning.covariance_weight * (gram.square().sum() - variances.square().sum()) / size
        return loss
