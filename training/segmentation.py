"""Rebuild motiwlib/imaging/nuclei.npz, the segmenter's weights. Needs PyTorch.

python -m training.segmentation $MOTIW_DATA/images/nuclei-2d
"""

from pathlib import Path

import cv2
import numpy as np
import torch
import typer
from torch import nn
from torch.nn import functional

from motiwlib.imaging.network import WEIGHTS
from motiwlib.movie import Image
from training import segmentation_scenes as scenes

BATCH = 16
# Inputs, outputs and stride of the 3 x 3 layers.
LAYERS = {
    "fine1": (8, 16, 1),
    "fine2": (16, 16, 1),
    "middle1": (16, 32, 2),
    "coarse1": (32, 32, 2),
    "coarse2": (32, 32, 1),
    "middle2": (32, 32, 1),
    "fine3": (16, 16, 1),
}


class Network(nn.Module):
    """The layers of `motiwlib.imaging.network.predict`, with batch normalisation that `weights` folds in."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleDict(
            {
                name: nn.Sequential(
                    nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False),
                    nn.BatchNorm2d(outputs, momentum=0.02),
                    nn.ReLU(inplace=True),
                )
                for name, (inputs, outputs, stride) in LAYERS.items()
            }
            | {"narrow": nn.Conv2d(32, 16, 1), "head": nn.Conv2d(16, 16, 1)}
        )

    def forward(self, folded: torch.Tensor) -> torch.Tensor:
        """Both ways (batch, y, x, 4 pixels, channel), as `fold` gives."""
        run = self.layers
        fine = run["fine2"](run["fine1"](folded.flatten(3).permute(0, 3, 1, 2)))
        middle = run["middle1"](fine)
        middle = middle + functional.interpolate(run["coarse2"](run["coarse1"](middle)), scale_factor=2)
        fine = fine + functional.interpolate(run["narrow"](run["middle2"](middle)), scale_factor=2)
        return run["head"](run["fine3"](fine)).permute(0, 2, 3, 1).unflatten(3, (4, 4))

    def weights(self) -> dict[str, Image]:
        stored = {}
        for name, layer in self.eval().layers.items():
            plain = nn.utils.fuse_conv_bn_eval(layer[0], layer[1]) if name in LAYERS else layer
            stored[f"{name}.weight"] = plain.weight.detach().permute(2, 3, 1, 0).numpy().copy()
            stored[f"{name}.bias"] = plain.bias.detach().numpy().copy()
        return stored


def fold(batch: Image) -> torch.Tensor:
    count, height, width, channels = batch.shape
    blocks = torch.from_numpy(batch).float().reshape(count, height // 2, 2, width // 2, 2, channels)
    return blocks.transpose(2, 3).flatten(3, 4)


def make_examples(folder: Path, count: int, rng: np.random.Generator) -> list[Image]:
    """Half are real. A still with many nuclei is drawn more often, but not in proportion."""
    stills = list(scenes.read_stills(folder, held_out=False).values())
    diameters = [scenes.typical_diameter(labels) for _, labels in stills]
    cutouts = scenes.cut_out_nuclei(stills)
    share = np.sqrt([len(np.unique(labels)) for _, labels in stills])
    examples = []
    for i in rng.choice(len(stills), count // 2, p=share / share.sum()):
        for scene in (scenes.real_scene(rng, stills[i], diameters[i]), scenes.drawn_scene(rng, cutouts)):
            examples += scenes.tiles(*scene)
    return examples


def turned(maps: Image, rng: np.random.Generator) -> Image:
    """Flipped and transposed at random, with the flow to match."""
    down, right = rng.choice([1, -1], 2)
    tile = torch.from_numpy(maps).float().numpy()[::down, ::right]
    tile = tile * np.array([1, 1, 1, down, right, 1, 1], np.float32)
    return tile.transpose(1, 0, 2)[..., [0, 1, 2, 4, 3, 5, 6]] if rng.random() < 0.5 else tile


def loss_of(outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    inside, flow, weight = targets[..., 0], targets[..., 1:3], targets[..., 3]
    outline = functional.binary_cross_entropy_with_logits(outputs[..., 0], inside, weight)
    miss = ((outputs[..., 1:3] - flow).square().sum(-1) + 0.04).sqrt()
    seams = functional.binary_cross_entropy_with_logits(outputs[..., 3], targets[..., 4], inside * weight)
    return outline + (miss * inside * weight).mean() + 0.5 * seams


def orthogonalised(update: torch.Tensor) -> torch.Tensor:
    """With all singular values brought near 1, by the Newton-Schulz iteration of the Muon optimiser."""
    matrix = update.flatten(1) / (update.norm() + 1e-9)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix.reshape(update.shape)


def train(examples: list[Image], steps: int, rng: np.random.Generator, out: Path) -> None:
    """Muon for the filters, which suits short runs, and Adam for the rest. Saves as it goes."""
    network = Network().to(memory_format=torch.channels_last)
    momenta = {network.layers[name][0].weight: torch.zeros(()) for name in LAYERS}
    adam = torch.optim.Adam([p for p in network.parameters() if p not in momenta], fused=True)
    losses = []
    for step in range(1, steps + 1):
        batch = fold(np.stack([turned(examples[i], rng) for i in rng.integers(len(examples), size=BATCH)]))
        loss = loss_of(network.train()(batch[..., :2]), batch[..., 2:])
        network.zero_grad()
        loss.backward()
        pace = min(step / 50, 1 - (step - 1) / steps)
        adam.param_groups[0]["lr"] = 0.005 * pace
        adam.step()
        for weight, momentum in momenta.items():
            momenta[weight] = 0.95 * momentum + weight.grad
            update = orthogonalised(weight.grad + 0.95 * momenta[weight])
            weight.data -= 0.015 * pace * (update + 0.02 * weight.data)
        losses.append(loss.item())
        if step % 500 == 0 or step == steps:
            print(f"step {step}: loss {np.mean(losses[-500:]):.4f}", flush=True)
            np.savez(out, **network.weights())


def main(stills: Path, out: Path = WEIGHTS, scene_count: int = 5000, steps: int = 15_000, seed: int = 0) -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(seed)
    cv2.setNumThreads(1)
    rng = np.random.default_rng(seed)
    train(make_examples(stills, scene_count, rng), steps, rng, out)


if __name__ == "__main__":
    typer.run(main)
