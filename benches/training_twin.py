"""A step of `refine train` in PyTorch, for the same ONNX files: the oracle of the tests, and the baseline for speed."""

import json
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import torch.nn.functional as F
from torch import Tensor

from common import DATA

sys.path.append(str(DATA / "peer"))
import onnx_torch

LAYERS = ("Conv", "ConvTranspose", "Gemm")
OPS = onnx_torch.OPS | {
    "AveragePool": lambda a, x: F.avg_pool2d(x, 2),
    "GlobalAveragePool": lambda a, x: x.mean((2, 3), keepdim=True),
    "Mul": lambda a, x, y: x * y,
    "Resize": lambda a, x, _, scales: F.interpolate(x, scale_factor=2),
    "Softplus": lambda a, x: F.softplus(x),
}
# Each f-GAN's last activation, and its conjugate as Table 8 has it.
F_GANS: dict[str, tuple[Callable[[Tensor], Tensor], Callable[[Tensor], Tensor]]] = {
    "kl": (lambda s: s, lambda t: (t - 1).exp()),
    "rkl": (lambda s: -(-s).exp(), lambda t: -1 - (-t).log()),
    "js": (lambda s: math.log(2) - F.softplus(-s), lambda t: -(2 - t.exp()).log()),
    "sh": (lambda s: 1 - (-s).exp(), lambda t: t / (1 - t)),
    "chi2": (lambda s: s, lambda t: t * t / 4 + t),
}


@dataclass
class Settings:
    recipe: str = "gan"
    loss: str = "non-saturating"
    kde_weight: float = 0.1
    kde_form: str = "released"
    alpha: float = 1.0
    beta: float = 1.0
    divergence: str = "kl"
    generator_loss: str = "mmd"
    morph_steps: int = 0
    step_size: float = 0.1
    spectral_norm: bool = True
    critic_steps: int = 1
    rate: float = 0.0002
    average: float = 0.995


class Network:
    def __init__(self, path: Path, settings: Settings, spectral: bool, average: float, channels_last: bool):
        net, self.decay, self.steps = onnx_torch.Net(path), average, 0
        self.nodes, self.input, self.logit, self.shape = net.nodes, net.inputs[0], net.logit, net.shape
        metadata = {entry.key: entry.value for entry in onnx.load(path).metadata_props}
        self.kernel = json.loads(metadata.get("refine", "{}")).get("kernel", self.logit)
        self.stored = {name: value if channels_last else value.contiguous() for name, value in net.constants.items()}
        learning = [(op, names) for op, _, names, _ in self.nodes if op in (*LAYERS, "BatchNormalization")]
        self.parameters = {name: self.stored[name].requires_grad_() for _, names in learning for name in names[1:3]}
        self.kept = [name for _, names in learning for name in names[1:]]
        self.averages = {name: self.stored[name].detach().clone() for name in self.kept}
        self.adam = torch.optim.Adam(self.parameters.values(), settings.rate, (0.5, 0.999))
        self.held: dict[str, tuple[Tensor, Tensor, float]] = {}
        for name in (names[1] for op, names in learning if op in LAYERS and spectral):
            matrix = self.stored[name].detach().flatten(1)
            right = torch.from_numpy(np.random.RandomState([1, 3]).randn(matrix.shape[1])).to(matrix.dtype)
            for _ in range(29):
                right = F.normalize(matrix @ right @ matrix, dim=0)
            self.held[name] = (F.normalize(matrix @ right, dim=0), right, float((matrix @ right).norm()))

    def weights(self) -> dict[str, Tensor]:
        def scaled(weight: Tensor, left: Tensor, right: Tensor, norm: float) -> Tensor:
            return weight * (norm / (left @ weight.flatten(1) @ right))

        return self.stored | {name: scaled(self.stored[name], *held) for name, held in self.held.items()}

    def __call__(self, x: Tensor, momentum: float | None = None) -> dict[str, Tensor]:
        """With a momentum, batch norm is in training mode."""
        values: dict[str, Any] = self.weights() | {self.input: x.view(-1, *self.shape), "": None}
        for op, attributes, names, output in self.nodes:
            operands = [values[name] for name in names]
            if op == "BatchNormalization" and momentum is not None:
                x, gain, bias, *running = operands
                values[output] = F.batch_norm(x, *(running if momentum else [None] * 2), gain, bias, True, momentum)
            else:
                values[output] = OPS[op](attributes, *operands)
        return values | {"output": values[output]}

    def see(self, x: Tensor) -> tuple[Tensor, Tensor]:
        values = self(x)
        return values[self.logit], values[self.kernel]

    def descend(self, loss: Tensor, fallback: Tensor | None = None) -> None:
        parameters = list(self.parameters.values())
        gradients = torch.autograd.grad(loss, parameters, allow_unused=True, retain_graph=fallback is not None)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            if gradient is None and fallback is not None:
                (gradient,) = torch.autograd.grad(fallback, parameter, allow_unused=True, retain_graph=True)
            parameter.grad = gradient
        self.adam.step()
        with torch.no_grad():
            for name, (left, _, norm) in self.held.items():
                right = F.normalize(left @ self.stored[name].flatten(1), dim=0)
                self.held[name] = (F.normalize(self.stored[name].flatten(1) @ right, dim=0), right, norm)
            if self.decay:
                weights = self.weights()
                for name, average in self.averages.items():
                    average.lerp_(weights[name], max(1 - self.decay, 9 / (self.steps + 10)))
        self.steps += 1


def log_kernel(a: Tensor, b: Tensor) -> Tensor:
    return -(a[:, None] - b).square().sum(2)


def log_density(a: Tensor, b: Tensor, leave_out: bool = False) -> Tensor:
    exponent = log_kernel(a, b)
    if leave_out:
        exponent = exponent.masked_fill(torch.eye(len(a), dtype=torch.bool), -math.inf)
    return exponent.logsumexp(1) - math.log(len(b) - leave_out)


def mmd(real: Tensor, fake: Tensor) -> Tensor:
    within = log_density(real, real, True).exp().mean() + log_density(fake, fake, True).exp().mean()
    return within - 2 * log_kernel(fake, real).exp().mean()


def transport(a: Tensor, b: Tensor) -> Tensor:
    gibbs, g = log_kernel(a, b), torch.zeros(len(b))
    with torch.no_grad():
        for _ in range(10):
            f = math.log(len(b)) - (g + gibbs).logsumexp(1, keepdim=True)
            g = math.log(len(a)) - (f + gibbs).logsumexp(0)
    return (math.log(len(b)) - (g + gibbs).logsumexp(1)).mean() + g.mean()


def adversarial(loss: str, scores: list[Tensor], features: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The discriminator's loss and the generator's. Each list has the real samples' values first."""
    (real, fake), (a, b) = scores, features
    if loss == "non-saturating":
        return F.softplus(-real).mean() + F.softplus(fake).mean(), F.softplus(-fake).mean()
    if loss == "hinge":
        return F.relu(1 - real).mean() + F.relu(1 + fake).mean(), -fake.mean()
    if loss == "wgan-gp":
        return fake.mean() - real.mean(), -fake.mean()
    if loss in F_GANS:
        witness, conjugate = F_GANS[loss]
        return conjugate(witness(fake)).mean() - witness(real).mean(), -witness(fake).mean()
    distance = mmd(a, b) if loss == "mmd" else 2 * transport(a, b) - transport(a, a) - transport(b, b)
    return -distance, distance


class Twin:
    """Latents live for one update, and are normal."""

    def __init__(self, folder: Path, settings: Settings, channels_last: bool = False):
        self.settings, self.steps, self.trains_generator = settings, 0, settings.recipe != "kernel"
        average = 0 if self.trains_generator else settings.average
        self.g = Network(folder / "g.onnx", settings, False, settings.average, channels_last)
        self.d = Network(folder / "d.onnx", settings, settings.spectral_norm, average, channels_last)
        self.v = Network(folder / "d.onnx", settings, settings.spectral_norm, 0, channels_last)

    def generate(self, z: Tensor, momentum: float) -> Tensor:
        return self.g(z, momentum if self.trains_generator else None)["output"].flatten(1)

    def morphed(self, z: Tensor, real: Tensor) -> Tensor:
        steps = self.settings.morph_steps
        with torch.no_grad():
            targets = self.d.see(real)[1]
        for step in range(steps):
            features = self.d.see(self.generate(z.requires_grad_(), 0))[1]
            energy = log_density(features, features.detach(), True) - log_density(features, targets)
            (slope,) = torch.autograd.grad(energy.sum(), z)
            direction = (slope / slope.square().mean(1, keepdim=True).sqrt()).clamp(-3, 3)
            moved = z - direction * self.settings.step_size * (steps - step) / steps
            z = (
                moved * z.norm(dim=1, keepdim=True) / moved.norm(dim=1, keepdim=True) if z.shape[1] >= 32 else moved
            ).detach()
        return z

    def kernel_loss(self, both: Tensor, real: Tensor, fake: Tensor) -> Tensor:
        s, density = self.settings, log_density(fake, fake, True).exp()
        first = (density - 1 / len(fake)).square() if s.kde_form == "paper" else (density - 1).square() / 2
        kde = first.mean() + s.alpha * log_kernel(fake, real).exp().mean()
        if s.morph_steps == 0 or s.beta == 0:
            return kde
        log_q = log_density(fake, real)
        if s.divergence == "kl":
            return kde + s.beta * (log_q.mean() - log_density(real, real, True).mean())
        scores, (witness, conjugate) = list(self.v.see(both)[0].chunk(2)), F_GANS[s.divergence]
        weights = conjugate(witness(scores[1])).detach()[:, 0]
        self.v.descend(adversarial(s.divergence, scores, scores)[0])
        return kde + s.beta * (weights.mean() * log_q.mean() - (weights * log_q).mean())

    def step(self, real: Tensor, z: Tensor, mix: Tensor) -> None:
        s, self.steps = self.settings, self.steps + 1
        z = self.morphed(z.clone(), real) if s.morph_steps else z
        is_turn = self.trains_generator and self.steps % s.critic_steps == 0
        with torch.set_grad_enabled(is_turn):
            fake = self.generate(z, 0.1)
        both = torch.cat([real, fake.detach()])
        scores, features = (list(values.chunk(2)) for values in self.d.see(both))
        total = self.kernel_loss(both, *features)
        if s.recipe != "paper":
            total = s.kde_weight * total + adversarial(s.loss, scores, features)[0]
        if s.loss == "wgan-gp":
            between = real.lerp(fake.detach(), mix).requires_grad_()
            (slope,) = torch.autograd.grad(self.d.see(between)[0].sum(), between, create_graph=True)
            total = total + 10 * (slope.norm(dim=1) - 1).square().mean()
        self.d.descend(total, adversarial("non-saturating", scores, features)[0])
        if not is_turn:
            return
        score, of_fake = self.d.see(fake)
        with torch.no_grad():
            of_real = self.d.see(real)[1] if s.recipe == "paper" or s.loss in ("mmd", "sinkhorn") else of_fake
        if s.recipe != "paper":
            self.g.descend(adversarial(s.loss, [score, score], [of_real, of_fake])[1])
        elif s.generator_loss == "mmd":
            self.g.descend(mmd(of_real, of_fake))
        else:
            self.g.descend(log_density(of_fake, of_fake).mean() - log_density(of_real, of_fake).mean())
