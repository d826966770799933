"""A small residual pair for 28 px grey images: group norm in the generator, and global pooling in the discriminator."""

import torch.nn.functional as F
from torch import Tensor, nn

LATENT = 48


class Up(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.skip = nn.Conv2d(inputs, outputs, 1)
        self.first = nn.Sequential(nn.GroupNorm(4, inputs), nn.ReLU(), nn.Conv2d(inputs, outputs, 3, 1, 1))
        self.second = nn.Sequential(nn.GroupNorm(4, outputs), nn.ReLU(), nn.Conv2d(outputs, outputs, 3, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        skipped, inner = (F.interpolate(value, scale_factor=2.0) for value in (self.skip(x), self.first(x)))
        return skipped + self.second(inner)


class Down(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.skip = nn.Sequential(nn.AvgPool2d(2), nn.Conv2d(inputs, outputs, 1))
        self.body = nn.Sequential(
            nn.Conv2d(inputs, outputs, 4, 2, 1), nn.LeakyReLU(0.1), nn.Conv2d(outputs, outputs, 3, 1, 1)
        )

    def forward(self, x: Tensor) -> Tensor:
        return F.leaky_relu(self.skip(x) + self.body(x), 0.1)


def generator() -> nn.Module:
    start = [nn.Linear(LATENT, 64 * 49), nn.Unflatten(1, (64, 7, 7))]
    return nn.Sequential(*start, Up(64, 32), Up(32, 16), nn.ReLU(), nn.Conv2d(16, 1, 3, 1, 1), nn.Tanh())


def discriminator() -> nn.Module:
    body = [Down(1, 32), Down(32, 64), nn.Conv2d(64, 96, 4, 2, 1), nn.LeakyReLU(0.1)]
    return nn.Sequential(*body, nn.AvgPool2d(3), nn.Flatten(), nn.Linear(96, 1))
