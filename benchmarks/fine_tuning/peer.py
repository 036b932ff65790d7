"""The least seconds that PyTorch takes for some steps on resnet18, in the peers' environment.

    peer.py WEIGHTS SIDE BATCH STEPS TURNS CLASSES

Like ours it has frozen statistics, which is quicker. It tries both layouts of memory.
"""

import sys
import time

import torch
from safetensors.torch import load_file
from torch.nn import functional


def features(weights: dict[str, torch.Tensor], x: torch.Tensor) -> torch.Tensor:
    def convolve(x: torch.Tensor, name: str, norm: str, stride: int = 1) -> torch.Tensor:
        kernel = weights[f"{name}.weight"]
        terms = (
            weights[f"{norm}.{key}"] for key in ("running_mean", "running_var", "weight", "bias")
        )
        y = functional.conv2d(x, kernel, None, stride, kernel.shape[2] // 2)
        return functional.batch_norm(y, *terms)

    x = functional.max_pool2d(convolve(x, "conv1", "bn1", 2).relu_(), 3, 2, 1)
    for block in (f"layer{stage}.{number}" for stage in "1234" for number in "01"):
        stride = 2 if f"{block}.downsample.0.weight" in weights else 1
        y = convolve(x, f"{block}.conv1", f"{block}.bn1", stride).relu_()
        if stride == 2:
            x = convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = (convolve(y, f"{block}.conv2", f"{block}.bn2") + x).relu_()
    return x.mean((2, 3))


def seconds(layout: torch.memory_format, path: str, *sizes: int) -> float:
    side, batch, steps, turns, classes = sizes
    stored, head = load_file(path), torch.nn.Linear(512, classes)
    weights = {
        k: w.contiguous(memory_format=layout) if w.ndim == 4 else w for k, w in stored.items()
    }
    learned = [w.requires_grad_() for k, w in weights.items() if k.endswith(("weight", "bias"))]
    optimizer = torch.optim.Adam([*learned, *head.parameters()], 1e-5, fused=True)
    x = torch.randn(batch, 3, side, side).contiguous(memory_format=layout)
    times = []
    for _ in range(turns):
        start = time.perf_counter()
        for _ in range(steps):
            optimizer.zero_grad()
            functional.cross_entropy(
                head(features(weights, x)), torch.arange(batch) % classes
            ).backward()
            optimizer.step()
        times.append(time.perf_counter() - start)
    return min(times)


if __name__ == "__main__":
    layouts = torch.contiguous_format, torch.channels_last
    print(min(seconds(layout, sys.argv[1], *map(int, sys.argv[2:])) for layout in layouts))
