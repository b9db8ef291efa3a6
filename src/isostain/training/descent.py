"""The loss, and one step down it."""

import torch
from torch import Tensor
from torch.nn import functional

from .targets import TrainingPair
from .unet import USUAL_RAY, CellUNet, RawOutputs

_MAP_WEIGHTS = (10.0, 4.0, 0.7)  # centres, membrane and nucleus
_RAY_WEIGHT = 2.0
_CLASS_WEIGHT = 0.6
_USUAL_COVER = 0.06  # the mean weight of rays and classes, by which their losses are scaled


def losses(outputs: RawOutputs, batch: TrainingPair) -> Tensor:
    """The weighted losses of centres, membrane, nucleus, rays and classes."""
    maps, rays, classes = (output.permute(0, 2, 3, 1).float() for output in outputs[:3])
    wanted = {name: torch.from_numpy(array) for name, array in batch._asdict().items()}
    map_errors = functional.binary_cross_entropy_with_logits(
        maps, wanted["maps"], wanted["map_weights"], reduction="none"
    )
    map_losses = torch.stack([weight * map_errors[..., index].mean() for index, weight in enumerate(_MAP_WEIGHTS)])

    near = (wanted["ray_weights"] + wanted["class_weights"])[..., 0] > 0
    ray_errors = (rays[near] - torch.log(wanted["rays"][near] / USUAL_RAY)).abs().mean(dim=1)
    class_errors = functional.cross_entropy(
        classes[near], wanted["classes"][near][:, 0], reduction="none", label_smoothing=0.05
    )
    ray_loss = _RAY_WEIGHT * ray_errors @ wanted["ray_weights"][near][:, 0]
    class_loss = _CLASS_WEIGHT * class_errors @ wanted["class_weights"][near][:, 0]
    return torch.cat([map_losses, torch.stack([ray_loss, class_loss]) / (_USUAL_COVER * near.numel())])


def _orthogonalised(update: Tensor) -> Tensor:
    """The update with all its singular values near 1, by Newton-Schulz iteration."""
    matrix = update.flatten(1).bfloat16()
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        square = matrix @ matrix.T
        matrix = torch.addmm(
            matrix, torch.addmm(square, square, square, beta=-4.775, alpha=2.0315), matrix, beta=3.4445
        )
    return matrix.view(update.shape)


class Descent:
    """Muon (Jordan et al., 2024) for the inner convolutions, and Adam for the rest."""

    def __init__(self, network: CellUNet) -> None:
        self.network = network.to(memory_format=torch.channels_last)
        inner = {name: weight for name, weight in network.named_parameters() if name.endswith(".0.weight")}
        self.inner = list(inner.values())
        self.momenta = [torch.zeros_like(weight) for weight in self.inner]
        rest = [weight for name, weight in network.named_parameters() if name not in inner]
        self.adam = torch.optim.Adam(rest, betas=(0.9, 0.99), fused=True)

    def step(self, batch: TrainingPair, pace: float) -> Tensor:
        """Learn from a batch at `pace` times the highest learning rate, and return the losses."""
        with torch.autocast("cpu", torch.bfloat16):
            outputs = self.network(torch.from_numpy(batch.image).permute(0, 3, 1, 2))
        parts = losses(outputs, batch)
        self.network.zero_grad()
        parts.sum().backward()
        self.adam.param_groups[0]["lr"] = 0.003 * pace
        self.adam.step()
        rate = 0.012 * pace
        with torch.no_grad():
            for weight, momentum in zip(self.inner, self.momenta, strict=True):
                if weight.grad is None:
                    continue
                momentum.lerp_(weight.grad, 0.07)
                weight.mul_(1 - 0.02 * rate).sub_(_orthogonalised(weight.grad.lerp(momentum, 0.93)), alpha=rate)
        return parts.detach()

    def fix_all_but_classes(self) -> None:
        for name, weight in self.network.named_parameters():
            weight.requires_grad_(name.startswith("classes"))

    def state(self) -> dict[str, Tensor]:
        """All that the next step depends on, by name."""
        state = {f"network/{name}": values for name, values in self.network.state_dict().items()}
        state |= {f"momentum/{index}": values for index, values in enumerate(self.momenta)}
        for index, averages in self.adam.state_dict()["state"].items():
            state |= {f"adam/{index}/{name}": values for name, values in averages.items()}
        return state

    def restore(self, state: dict[str, Tensor]) -> None:
        """Go on from a `state`."""
        self.network.load_state_dict({name: state[f"network/{name}"] for name in self.network.state_dict()})
        for index, momentum in enumerate(self.momenta):
            momentum.copy_(state[f"momentum/{index}"])
        adam = self.adam.state_dict()
        for index in adam["param_groups"][0]["params"]:
            adam["state"][index] = {name: state[f"adam/{index}/{name}"] for name in ("step", "exp_avg", "exp_avg_sq")}
        self.adam.load_state_dict(adam)
