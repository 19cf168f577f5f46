"""Logistic regression on fixed features, which is the linear probe of `finetune` and of `compare`."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

_MAX_SOLVER_ITERATIONS = 200
_VARIANCE_FLOOR = 1e-3  # This is a fraction of the features' mean variance.


def measure_features(features: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the mean and the variance (D,) by which features (N, D) are standardised."""
    variance, mean = torch.var_mean(features, dim=0)
    # The floor keeps a feature that is nearly constant here from being magnified on new videos.
    return mean, variance + _VARIANCE_FLOOR * variance.mean()


def build_zeroed_layer(features: Tensor, num_classes: int) -> nn.Linear:
    """Returns the layer that a regression on features (N, D) starts from. It draws no random numbers."""
    linear: nn.Linear = nn.utils.skip_init(nn.Linear, features.shape[1], num_classes, device=features.device)
    for parameter in linear.parameters():
        nn.init.zeros_(parameter)
    return linear


@torch.enable_grad()
def fit_logistic_regression(
    linear: nn.Linear, features: Tensor, labels: Tensor, class_weights: Tensor | None, l2_penalty: float
) -> tuple[float, int]:
    """Fits the layer to features (N, D) with L-BFGS, and returns the final loss and the iterations taken."""
    solver = torch.optim.LBFGS(
        linear.parameters(), max_iter=_MAX_SOLVER_ITERATIONS, history_size=20, line_search_fn="strong_wolfe"
    )

    def compute_loss() -> Tensor:
        solver.zero_grad()
        loss = cross_entropy(linear(features), labels, class_weights)
        loss = loss + l2_penalty * linear.weight.square().sum()
        loss.backward()
        return loss

    solver.step(compute_loss)
    iterations = solver.state[linear.weight]["n_iter"]
    return compute_loss().item(), max(1, iterations)


def predict_linearly(features: Tensor, labels: Tensor, l2_penalty: float) -> Tensor:
    """Learns from the first rows of features (G + Q, D) and their labels (G,), and labels the others (Q,)."""
    known = len(labels)
    mean, variance = measure_features(features[:known])
    standardised = ((features - mean) / variance.sqrt()).nan_to_num(0, 0, 0)
    linear = build_zeroed_layer(features, int(labels.max()) + 1)
    fit_logistic_regression(linear, standardised[:known], labels, None, l2_penalty)
    predicted: Tensor = linear(standardised[known:]).argmax(dim=1)
    return predicted
