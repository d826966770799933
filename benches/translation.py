"""Trains a small translator from MNIST digits to Fashion-MNIST garments, and morphs its style and content together.

It also holds our LPIPS to the `lpips` package: on VGG with its real weights, and on AlexNet with a random backbone.
"""

import sys
from pathlib import Path

import numpy as np
import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from common import PAIRS, ROOT, header, refine, row
from judging import load

sys.path.append(str(ROOT / "models"))
import convert_lpips

FOLDER, FASHION, MNIST = ROOT / "target/bench/translator", *PAIRS[1:]
LATENT, STYLE, WIDTH, BATCH, STEPS = 8, 16, 16, 32, 1200
SOURCES, SEEDS = 50, "0-499"


def encoder() -> nn.Sequential:
    return nn.Sequential(
        *(nn.Conv2d(1, WIDTH, 4, 2, 1), nn.LeakyReLU(0.2), nn.Conv2d(WIDTH, 2 * WIDTH, 4, 2, 1), nn.LeakyReLU(0.2))
    )


def reader(outputs: int) -> nn.Sequential:
    last = nn.Conv2d(2 * WIDTH, 4 * WIDTH, 3, 2, 1), nn.LeakyReLU(0.2), nn.Flatten(), nn.Linear(64 * WIDTH, outputs)
    return nn.Sequential(encoder(), *last)


class Translator(nn.Module):  # type: ignore[misc]
    """`styler` makes the style code from a latent or from a reference."""

    def __init__(self, styler: nn.Module) -> None:
        super().__init__()
        self.styler, self.encoder = styler, encoder()
        ups = nn.ConvTranspose2d(2 * WIDTH, 2 * WIDTH, 4, 2, 1), nn.ConvTranspose2d(2 * WIDTH, 1, 4, 2, 1)
        self.layers = nn.ModuleList([nn.Conv2d(2 * WIDTH, 2 * WIDTH, 3, 1, 1), *ups])
        self.affines = nn.ModuleList(nn.Linear(STYLE, 4 * WIDTH) for _ in self.layers)

    def decode(self, x: Tensor, style: Tensor) -> Tensor:
        for layer, affine in zip(self.layers, self.affines, strict=True):
            gain, shift = affine(style)[:, :, None, None].chunk(2, 1)
            x = layer(F.leaky_relu((1 + gain) * F.instance_norm(x) + shift, 0.2))
        return x.tanh()

    def forward(self, source: Tensor, guide: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        style, content = self.styler(guide), self.encoder(source)
        return self.decode(content, style), style, content


def train() -> None:
    torch.manual_seed(0)
    digits, garments = (torch.from_numpy(load(pair.train)).permute(0, 3, 1, 2) / 127.5 - 1 for pair in (MNIST, FASHION))
    g = Translator(nn.Sequential(nn.Linear(LATENT, 64), nn.ReLU(), nn.Linear(64, STYLE)))
    d, styles = reader(1), reader(STYLE)
    own = [*g.parameters(), *styles.parameters()]
    g_adam, d_adam = (torch.optim.Adam(each, 1e-3, (0.0, 0.99), fused=True) for each in (own, d.parameters()))
    for step in range(STEPS):
        source, real = (each[torch.randint(len(each), (BATCH,))] for each in (digits, garments))
        style = styles(real.roll(1, 0)) if step % 3 == 0 else g.styler(torch.randn(BATCH, LATENT))
        fake = g.decode(g.encoder(source), style)
        layout = F.l1_loss(F.avg_pool2d(fake, 7), F.avg_pool2d(source, 7))
        score = d(fake)
        g_adam.zero_grad()
        d_adam.zero_grad()
        (F.softplus(-score).mean() + F.l1_loss(styles(fake), style) + layout).backward(inputs=own, retain_graph=True)
        (F.softplus(score).mean() + F.softplus(-d(real)).mean()).backward(inputs=list(d.parameters()))
        g_adam.step()
        d_adam.step()

    def export(network: nn.Module, inputs: dict[str, Tensor], outputs: list[str], name: str) -> None:
        names = {"input_names": list(inputs), "output_names": outputs}
        torch.onnx.export(network.eval(), tuple(inputs.values()), FOLDER / name, dynamo=False, **names)

    export(g, {"source": digits[:1], "z": torch.randn(1, LATENT)}, ["image", "style", "content"], "g.onnx")
    g.styler = styles
    export(g, {"source": digits[:1], "reference": garments[:1]}, ["image", "style", "content"], "g_reference.onnx")
    export(d, {"image": garments[:1]}, ["score"], "d.onnx")


def check_lpips() -> Path:
    """Returns the weights for VGG."""
    header("LPIPS", "Package", "Ours")
    pictures = load(PAIRS[0].test)[:21]
    np.save(FOLDER / "pictures.npy", pictures)
    x = torch.from_numpy(pictures).permute(0, 3, 1, 2) / 127.5 - 1
    for name in ("alex", "vgg"):
        network, path = convert_lpips.load(name, random_backbone=True), FOLDER / f"lpips-{name}.safetensors"
        if name == "vgg":
            state = timm.create_model("vgg16.tv_in1k", pretrained=True).features.state_dict()
            network.net.load_state_dict({key: state[key.partition(".")[2]] for key in network.net.state_dict()})
        convert_lpips.save(network, path)
        ours = refine("eval", FOLDER / "pictures.npy", FOLDER / "pictures.npy", "--lpips", path, "--json").json()
        row(name, f"{network(x[:-1], x[1:]).mean().item():.7f}", f"{ours['lpips']:.7f}")
    return path


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    if not (FOLDER / "d.onnx").exists():
        train()
    weights = check_lpips()
    np.save(FOLDER / "sources.npy", load(MNIST.test)[:SOURCES])
    np.save(FOLDER / "judge.npy", load(FASHION.test)[-1000:])
    header("Guided by", "FID before", "After", "LPIPS before", "After")
    for name, file, feeds in [
        ("latent", "g.onnx", []),
        ("reference", "g_reference.onnx", [f"--feed=reference={FASHION.train}"]),
    ]:
        models = [f"--gen={FOLDER / file}", f"--disc={FOLDER / 'd.onnx'}", "--move=style,content"]
        # It collapses in training, which leaves its pictures too unlike the real ones for the diagnosis.
        models.append("--no-diagnosis")
        inputs = [f"--feed=source={FOLDER / 'sources.npy'}", *feeds, f"--real={FASHION.train}", f"--seeds={SEEDS}"]
        after = refine("eval", FOLDER / "judge.npy", *models, *inputs, "--lpips", weights, "--json").json()
        before = after["before"]
        row(name, *(f"{each['fid']:.1f}" for each in (before, after)), *(each["lpips"] for each in (before, after)))


if __name__ == "__main__":
    main()
