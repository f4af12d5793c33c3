"""PyTorch's side of `volute bench conv`: the faster of its two memory formats, for each pass."""

import math
from collections.abc import Iterator
from functools import partial

import torch
from timing import channels_last, median_seconds


def rows(shapes: list[dict[str, str]], device: str, dtype: torch.dtype) -> Iterator[dict[str, str]]:
    for shape in shapes:
        yield {"name": shape["name"]} | {key: f"{1e6 * s:.1f}" for key, s in passes(shape, device, dtype).items()}


def passes(shape: dict[str, str], device: str, dtype: torch.dtype) -> dict[str, float]:
    size, kernel = ([int(n) for n in shape[key].split("x")] for key in ("spatial", "kernel"))
    stride, padding, dilation = ([int(shape[key])] * len(size) for key in ("stride", "padding", "dilation"))
    if len(size) == 1:  # PyTorch has channels-last only from two dimensions up.
        size, kernel, stride, padding, dilation = [1, *size], [1, *kernel], [1, *stride], [0, *padding], [1, *dilation]
    groups = int(shape["groups"])
    options = (stride, padding, dilation, False, [0] * len(size), groups)
    x_shape = [int(shape["n_gpu" if device == "cuda" else "n_cpu"]), int(shape["c_in"]), *size]
    w_shape = [int(shape["c_out"]), int(shape["c_in"]) // groups, *kernel]

    def run(key: str, sets: list[list[torch.Tensor]]) -> object:
        if key == "forward_us":
            return [torch.ops.aten.convolution(x, w, None, *options) for x, w, _ in sets]
        wanted = [key == "data_grad_us", key == "weight_grad_us", False]
        return [torch.ops.aten.convolution_backward(dy, x, w, None, *options, wanted) for x, w, dy in sets]

    best = dict.fromkeys(["forward_us", "data_grad_us", "weight_grad_us"], math.inf)
    for arrange in (channels_last, torch.Tensor.contiguous):
        sets = []
        for _ in range(6 if device == "cuda" else 1):
            x, w = (arrange(torch.randn(each, device=device, dtype=dtype)) for each in (x_shape, w_shape))
            sets.append([x, w, torch.randn_like(torch.ops.aten.convolution(x, w, None, *options))])
        for key in best:
            seconds = median_seconds(device, partial(run, key, sets), capture=device == "cuda")
            best[key] = min(best[key], seconds / len(sets))
    return best
