"""A small StyleGAN2-style pair for 32 px colour images.

It has a mapping network, modulated convolutions, constant noise and skips to RGB, against a residual discriminator
with minibatch standard deviation (Karras et al., arXiv 1912.04958).
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

LATENT, GROUP = 64, 4


def activate(x: Tensor) -> Tensor:
    return F.leaky_relu(x, 0.2)


class Modulated(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, outputs: int, side: int, to_rgb: bool = False) -> None:
        super().__init__()
        self.to_rgb, self.style = to_rgb, nn.Linear(LATENT, inputs)
        self.conv = nn.Conv2d(inputs, outputs, 1 if to_rgb else 3, padding=0 if to_rgb else 1, bias=False)
        self.bias, self.strength = nn.Parameter(torch.zeros(outputs, 1, 1)), nn.Parameter(torch.zeros(()))
        self.register_buffer("noise", torch.randn(side, side))

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        style = self.style(w) + 1
        x = self.conv(x * style[:, :, None, None])
        if self.to_rgb:
            return x + self.bias
        power = F.linear(style.square(), self.conv.weight.square().sum((2, 3)))
        gain = (2 / (power + 1e-6)).sqrt()[:, :, None, None]
        return activate(x * gain + (self.noise * self.strength + self.bias))


class Generator(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        widths = [128, 128, 96, 48, 16]
        self.mapping = nn.Sequential(nn.Linear(LATENT, 128), nn.LeakyReLU(0.2), nn.Linear(128, LATENT))
        self.start = nn.Parameter(torch.randn(1, widths[0], 4, 4))
        self.layers = nn.ModuleList(Modulated(widths[i], widths[i + 1], 4 << i) for i in range(4))
        self.colours = nn.ModuleList(Modulated(widths[i + 1], 3, 4 << i, to_rgb=True) for i in (2, 3))

    def forward(self, z: Tensor) -> Tensor:
        w = self.mapping(z * (z.square().mean(1, keepdim=True) + 1e-8).rsqrt())
        w = w[:, None].repeat(1, 6, 1).unbind(1)
        x = self.layers[0](self.start, w[0])
        for layer, style in zip(self.layers[1:3], w[1:3], strict=True):
            x = layer(F.interpolate(x, scale_factor=2.0), style)
        coarse = F.interpolate(self.colours[0](x, w[3]), scale_factor=2.0, mode="bilinear")
        return coarse + self.colours[1](self.layers[3](F.interpolate(x, scale_factor=2.0), w[4]), w[5])


class Discriminator(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, 32, 4, 2, 1)
        self.blocks = nn.ModuleList(
            nn.ModuleList([nn.Conv2d(a, a, 3, 1, 1), nn.Conv2d(a, b, 3, 2, 1), nn.Conv2d(a, b, 1, bias=False)])
            for a, b in ((32, 64), (64, 96))
        )
        self.last, self.hidden, self.score = nn.Conv2d(97, 96, 3, 1, 1), nn.Linear(96 * 16, 128), nn.Linear(128, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = activate(self.stem(x))
        for first, second, skip in self.blocks:
            x = activate(second(activate(first(x)))) + skip(F.avg_pool2d(x, 2))
        groups = x.reshape(GROUP, -1, *x.shape[1:])
        spread = ((groups - groups.mean(0)).square().mean(0) + 1e-8).sqrt().mean((1, 2, 3), keepdim=True)
        x = torch.cat([x, spread.repeat(GROUP, 1, 4, 4)], 1)
        return self.score(activate(self.hidden(activate(self.last(x)).flatten(1))))
