"""StyleGAN2 at 256 px, at the size of NVIDIA's `paper256` setting (Karras et al., arXiv 1912.04958), for timing.

It is written in the form that is quickest in PyTorch on a CPU: styles scale activations, and filters are depthwise.
"""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

LATENT, GROUP = 512, 4
WIDTHS = [512, 512, 512, 512, 256, 128, 64]


def activate(x: Tensor) -> Tensor:
    return (F.leaky_relu(x, 0.2) * 2**0.5).clamp(-256, 256)


class Blur(nn.Module):  # type: ignore[misc]
    def __init__(self, channels: int, padding: int, down: int = 1, up: bool = False) -> None:
        super().__init__()
        taps = torch.tensor([1.0, 3, 3, 1]) / 8
        self.register_buffer("filter", taps.outer(taps).repeat(channels, 1, 1, 1))
        self.channels, self.padding, self.down, self.up = channels, padding, down, up

    def forward(self, x: Tensor) -> Tensor:
        if self.up:
            return F.conv_transpose2d(x, self.filter * 4, None, 2, self.padding, groups=self.channels)
        return F.conv2d(x, self.filter, None, self.down, self.padding, groups=self.channels)


class Styled(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, outputs: int, side: int, up: bool = False) -> None:
        super().__init__()
        self.style, self.blur = nn.Linear(LATENT, inputs), Blur(outputs, 1) if up else None
        self.weight, self.bias = (
            nn.Parameter(torch.randn(outputs, inputs, 3, 3)),
            nn.Parameter(torch.randn(outputs, 1, 1) / 10),
        )
        self.register_buffer("noise", torch.randn(side, side) / 10)
        self.register_buffer("power", self.weight.detach().square().sum((2, 3)))
        if up:
            self.weight.data = self.weight.data.transpose(0, 1).contiguous()

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        style = self.style(w) + 1
        x = x * style[:, :, None, None]
        x = (
            self.blur(F.conv_transpose2d(x, self.weight * 4, None, 2))
            if self.blur
            else F.conv2d(x, self.weight, None, 1, 1)
        )
        gain = (F.linear(style.square(), self.power) + 1e-8).rsqrt()
        return activate(x * gain[:, :, None, None] + self.noise + self.bias)


class Colours(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.style, self.conv = nn.Linear(LATENT, inputs), nn.Conv2d(inputs, 3, 1)

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        return self.conv(x * (self.style(w) + 1)[:, :, None, None] * 0.3)


class Generator(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.mapping = nn.ModuleList(nn.Linear(LATENT, LATENT) for _ in range(8))
        for layer in self.mapping:
            nn.init.normal_(layer.weight, std=LATENT**-0.5)
        self.start, self.first = nn.Parameter(torch.randn(1, WIDTHS[0], 4, 4)), Styled(WIDTHS[0], WIDTHS[0], 4)
        self.blocks = nn.ModuleList(
            nn.ModuleList([Styled(a, b, 8 << level, up=True), Styled(b, b, 8 << level)])
            for level, (a, b) in enumerate(pairwise(WIDTHS))
        )
        self.colours, self.enlarge = nn.ModuleList(Colours(width) for width in WIDTHS), Blur(3, 1, up=True)

    def forward(self, z: Tensor) -> Tensor:
        w = z * (z.square().mean(1, keepdim=True) + 1e-8).rsqrt()
        for layer in self.mapping:
            w = activate(layer(w))
        x = self.first(self.start, w)
        image = self.colours[0](x, w)
        for (up, same), colours in zip(self.blocks, self.colours[1:], strict=True):
            x = same(up(x, w), w)
            image = self.enlarge(image) + colours(x, w)
        return image


class Discriminator(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, WIDTHS[-1], 1)
        self.blocks = nn.ModuleList(
            nn.ModuleList(
                [
                    nn.Conv2d(a, a, 3, 1, 1),
                    nn.Sequential(Blur(a, 2), nn.Conv2d(a, b, 3, 2)),
                    nn.Sequential(Blur(a, 1, down=2), nn.Conv2d(a, b, 1, bias=False)),
                ]
            )
            for a, b in pairwise(reversed(WIDTHS))
        )
        self.last, self.hidden, self.score = nn.Conv2d(513, 512, 3, 1, 1), nn.Linear(512 * 16, 512), nn.Linear(512, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = activate(self.stem(x))
        for first, second, skip in self.blocks:
            x = (activate(second(activate(first(x)))) + skip(x)) * 0.5**0.5
        groups = x.reshape(GROUP, -1, *x.shape[1:])
        spread = ((groups - groups.mean(0)).square().mean(0) + 1e-8).sqrt().mean((1, 2, 3), keepdim=True)
        x = torch.cat([x, spread.repeat(GROUP, 1, 4, 4)], 1)
        return self.score(activate(self.hidden(activate(self.last(x)).flatten(1))))
