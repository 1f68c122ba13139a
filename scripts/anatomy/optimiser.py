"""The optimiser."""

import torch
from torch.nn import functional as F


def orthogonalised(matrix, dtype):
    """Muon's update (Jordan et al., 2024): five Newton-Schulz steps towards orthogonal."""
    x = F.normalize(matrix.flatten(), dim=0).view_as(matrix)
    x = x.to(dtype)
    for _ in range(5):
        square = x @ x.T
        x = torch.addmm(
            x, torch.addmm(square, square, square, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x


class Optimiser:
    """Muon for the inner convolutions, Adam for the rest."""

    def __init__(self, net, dtype):
        self.dtype = dtype
        inner = {
            name: p
            for name, p in net.named_parameters()
            if p.ndim > 1 and not name.startswith(("stem", "head"))
        }
        self.inner = list(inner.values())
        self.momenta = [torch.zeros_like(p) for p in self.inner]
        self.adam = torch.optim.Adam(
            [p for name, p in net.named_parameters() if name not in inner],
            betas=(0.9, 0.99),
            fused=True,
        )

    @torch.no_grad()
    def step(self, rate):
        gradients = [p.grad for p in self.inner]
        torch._foreach_lerp_(self.momenta, gradients, 0.05)
        torch._foreach_lerp_(gradients, self.momenta, 0.95)
        torch._foreach_mul_(self.inner, 1 - 0.1 * rate)
        for p in self.inner:
            matrix = p.grad.reshape(len(p), -1)
            p.add_(
                orthogonalised(matrix, self.dtype).view(p.shape),
                alpha=-rate * 0.2 * matrix.shape[1] ** 0.5,
            )
        self.adam.param_groups[0]["lr"] = rate
        self.adam.step()
