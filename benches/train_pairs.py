"""Trains and exports the benchmarks' own pairs, or those that are named as arguments."""

import copy
import sys

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import residual_networks
import style_networks
from common import COLLAPSED, RESIDUAL, STYLE, Pair
from judging import load

BATCH, STEPS = 32, 4500
R1_WEIGHT, R1_EVERY = 0.1, 16
RATE = 5e-4


def augment(x: Tensor) -> Tensor:
    return torch.where(torch.rand(len(x), 1, 1, 1) < 0.5, x, x.flip(3))


def train(pair: Pair, latent: int, g: nn.Module, d: nn.Module, mapping_rate: float = RATE) -> None:
    real = torch.from_numpy(load(pair.train)).permute(0, 3, 1, 2) / 127.5 - 1
    g, d = (net.to(memory_format=torch.channels_last) for net in (g, d))
    average = copy.deepcopy(g).requires_grad_(False)
    groups = [{"params": p, "lr": mapping_rate if "mapping" in name else RATE} for name, p in g.named_parameters()]
    g_adam, d_adam = (torch.optim.Adam(each, RATE, (0.0, 0.99), fused=True) for each in (groups, d.parameters()))
    for step in range(STEPS):
        batch = augment(real[torch.randint(len(real), (BATCH,))])
        fake_score, real_score = d(g(torch.randn(BATCH, latent))), d(batch)
        g_adam.zero_grad()
        d_adam.zero_grad()
        F.softplus(-fake_score).mean().backward(inputs=list(g.parameters()), retain_graph=True)
        loss = F.softplus(fake_score).mean() + F.softplus(-real_score).mean()
        if step % R1_EVERY == 0:
            (slope,) = torch.autograd.grad(d(batch.requires_grad_()).sum(), batch, create_graph=True)
            loss = loss + slope.square().sum() / BATCH * R1_WEIGHT * R1_EVERY / 2
        loss.backward(inputs=list(d.parameters()))
        g_adam.step()
        d_adam.step()
        for kept, live in zip(average.parameters(), g.parameters(), strict=True):
            kept.lerp_(live.detach(), max(0.005, 1 / (step + 1)))
        if step % 500 == 0:
            print(f"step {step}: real {real_score.mean():.2f}, generated {fake_score.mean():.2f}", flush=True)

    pair.folder.mkdir(parents=True, exist_ok=True)
    for net, example, name in (
        (average, torch.randn(style_networks.GROUP, latent), "g"),
        (d, real[: style_networks.GROUP], "d"),
    ):
        torch.onnx.export(net.eval(), (example,), pair.folder / f"{name}.onnx", dynamo=False, opset_version=17)


def main() -> None:
    for name in sys.argv[1:] or [STYLE.name, COLLAPSED.name, RESIDUAL.name]:
        torch.manual_seed(0)
        if name == RESIDUAL.name:
            train(RESIDUAL, residual_networks.LATENT, residual_networks.generator(), residual_networks.discriminator())
        else:
            # StyleGAN trains its mapping network slowly. At the full rate, the styles collapse to three dimensions.
            pair, rate = (STYLE, RATE / 100) if name == STYLE.name else (COLLAPSED, RATE)
            train(pair, style_networks.LATENT, style_networks.Generator(), style_networks.Discriminator(), rate)


if __name__ == "__main__":
    main()
