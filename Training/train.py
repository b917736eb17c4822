"""Trains the network that finds burned-in text, and writes it into the package. See docs/development.md."""

import argparse
from pathlib import Path

import cv2
import numpy as np
import screens
import torch
from torch import nn

from RespiratoryGatingLib.methods.sector.network import CELL, WEIGHTS, features

CLIPS = 6_000
STEPS = 36_000
BATCH = 12
CROP = (20, 24)  # cells
LEARNING_RATE = 3e-3
WARM_UP = 200  # steps
COOL_DOWN = 0.8  # of the steps
WEIGHT_DECAY = 0.05
MISS_WEIGHT = 2
HARD_SHARE = 0.01  # of the cells without text, whose loss counts again: a clip has a million, and none may fire
HARD_WEIGHT = 5


def layer(given, made, size=3, stride=1, dilation=1):
    convolution = nn.Conv2d(given, made, size, stride, (size - 1) // 2 * dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(made), nn.ReLU(inplace=True))


class Residual(nn.Sequential):
    def forward(self, given):
        return given + super().forward(given)


def new_network():
    """Each output sees a square of 120 pixels: a word."""
    fine = [layer(4, 32, 4, 2), layer(32, 32, 3, 2), Residual(layer(32, 32))]
    coarse = [layer(32, 48, 3, 2), *(Residual(layer(48, 48, dilation=dilation)) for dilation in (1, 2, 3))]
    return nn.Sequential(*fine, *coarse, nn.Conv2d(48, 1, 1))


def batch(rng, examples):
    """Features, (BATCH, 4, rows, columns), and labels, (BATCH, *CROP), of random crops in any gain and mirrored."""
    inputs = []
    targets = []
    for index in rng.integers(len(examples), size=BATCH):
        pictures, labels = examples[index]
        top, left = rng.integers(np.subtract(labels.shape, CROP) + 1)
        crop = np.s_[CELL * top : CELL * (top + CROP[0]), CELL * left : CELL * (left + CROP[1])]
        labels = labels[top : top + CROP[0], left : left + CROP[1]]
        mirror = np.s_[:: rng.choice([1, 1, 1, -1]), :: rng.choice([1, 1, -1])]
        gain = rng.uniform(0.9, 1.3)
        inputs.append(features(*(cv2.convertScaleAbs(each[crop][mirror], alpha=gain) for each in pictures)))
        targets.append(labels[mirror])
    inputs = torch.from_numpy(np.array(inputs)).contiguous(memory_format=torch.channels_last)
    return inputs, torch.from_numpy(np.array(targets))


def loss_of(log_odds, labels):
    """Cross-entropy, with hard negative mining."""
    missed = nn.functional.softplus(-log_odds[labels == screens.TEXT])
    false_alarms = nn.functional.softplus(log_odds[labels == screens.NO_TEXT])
    worst = false_alarms.topk(int(HARD_SHARE * len(false_alarms))).values
    return (MISS_WEIGHT * missed.sum() + false_alarms.sum() + HARD_WEIGHT * worst.sum()) / labels.numel()


def as_matrix(kernels):
    """A view, (outputs, inputs), of channels-last kernels."""
    return kernels.detach().permute(0, 2, 3, 1).view(len(kernels), -1)


def train(network, examples, steps):
    """The hidden kernels learn by Muon, which here reaches a lower loss than AdamW in as many steps."""
    rng = np.random.default_rng(0)
    network.to(memory_format=torch.channels_last).train()
    kernels = [each for each in network[:-1].parameters() if each.ndim == 4]
    matrices = list(map(as_matrix, kernels))
    others = [each for each in network.parameters() if each.ndim == 1] + [network[-1].weight]
    optimisers = [
        torch.optim.Muon(matrices, weight_decay=WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, weight_decay=0, fused=True),
    ]
    losses = []
    for step in range(1, steps + 1):
        inputs, labels = batch(rng, examples)
        with torch.autocast("cpu"):
            log_odds = network(inputs)
        loss = loss_of(log_odds[:, 0].float(), labels)
        network.zero_grad()
        loss.backward()
        for matrix, kernel in zip(matrices, kernels, strict=True):
            matrix.grad = as_matrix(kernel.grad)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(step / WARM_UP, 1, (1 - step / steps) / COOL_DOWN)
            optimiser.step()
        losses.append(loss.item())
        if step % 1000 == 0:
            print(f"Step {step}: loss {np.mean(losses[-1000:]):.4f}", flush=True)


def save(network, path):
    sizes = {"features": {2: "rows", 3: "columns"}}
    example = torch.zeros(1, 4, *screens.SHAPE)
    torch.onnx.export(network.eval(), example, path, input_names=["features"], dynamic_axes=sizes, dynamo=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fonts", type=Path, help="a folder that holds the fonts named in overlays.py")
    fonts = parser.parse_args().fonts
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    network = new_network()
    train(network, [each for seed in range(CLIPS) for each in screens.examples(seed, fonts)], STEPS)
    save(network, WEIGHTS)
