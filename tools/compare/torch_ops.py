"""PyTorch's side of `volute bench ops`, whose table is in tools/volute/bench/ops.cpp."""

import os
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace

import torch
from safetensors.torch import load_file, save_file
from timing import channels_last, median_seconds
from torch.nn import functional

Op = Callable[[SimpleNamespace], torch.Tensor]

MATRIX_OPS: dict[str, Op] = {
    "add": lambda t: t.x + t.y,
    "mul_broadcast": lambda t: t.x * t.weight,
    "div": lambda t: t.x / t.y,
    "relu": lambda t: t.x.relu(),
    "exp": lambda t: t.x.exp(),
    "tanh": lambda t: t.x.tanh(),
    "sigmoid": lambda t: t.x.sigmoid(),
    "gelu": lambda t: functional.gelu(t.x),
    "less": lambda t: t.x < t.y,
    "cast": lambda t: t.x.half(),
    "dropout": lambda t: functional.dropout(t.x, 0.1),
    "cat": lambda t: torch.cat([t.x, t.y], 1),
    "sum": lambda t: t.x.sum(),
    "sum_rows": lambda t: t.x.sum(1),
    "sum_columns": lambda t: t.x.sum(0),
    "max_rows": lambda t: t.x.amax(1),
    "argmax": lambda t: t.x.argmax(1),
    "var": lambda t: t.x.var(1),
    "cumsum": lambda t: t.x.cumsum(1),
    "sort": lambda t: t.x.sort(stable=True).values,
    "topk": lambda t: t.x.topk(5).values,
    "gather": lambda t: t.x.gather(1, t.index),
    "index_select": lambda t: t.x.index_select(0, t.rows),
    "scatter_add": lambda t: t.x.scatter_add(1, t.index, t.y),
    "matmul": lambda t: t.x @ t.y[: t.x.size(1)],
    "softmax": lambda t: t.x.softmax(1),
    "layer_norm": lambda t: functional.layer_norm(t.x, t.weight.shape, t.weight, t.weight),
    "cross_entropy": lambda t: functional.cross_entropy(t.x, t.labels),
    "binary_cross_entropy": lambda t: functional.binary_cross_entropy_with_logits(t.x, t.y.detach()),
    "mse_loss": lambda t: functional.mse_loss(t.x, t.y),
}


def gradient_penalty(t: SimpleNamespace) -> torch.Tensor:
    with torch.enable_grad():
        score = functional.conv2d(t.x, t.filter, padding=1).tanh().sum()
        return torch.autograd.grad(score, t.x, create_graph=True)[0].square().mean()


PICTURE_OPS: dict[str, Op] = {
    "max_pool": lambda t: functional.max_pool2d(t.x, 3, 2, 1),
    "avg_pool": lambda t: functional.avg_pool2d(t.x, 2),
    "global_pool": lambda t: functional.adaptive_avg_pool2d(t.x, 1),
    "batch_norm": lambda t: functional.batch_norm(t.x, None, None, t.weight, t.weight, training=True),
    "group_norm": lambda t: functional.group_norm(t.x, 8, t.weight, t.weight),
    "instance_norm": lambda t: functional.instance_norm(t.x, weight=t.weight, bias=t.weight),
    "pad_reflect": lambda t: functional.pad(t.x, [1, 1, 1, 1], "reflect"),
    "upsample_nearest": lambda t: functional.interpolate(t.x, scale_factor=2),
    "upsample_linear": lambda t: functional.interpolate(t.x, scale_factor=2, mode="bilinear"),
    "gradient_penalty": gradient_penalty,
}

OPTIMIZERS = {
    "sgd": partial(torch.optim.SGD, momentum=0.9, fused=True),
    "adam": partial(torch.optim.Adam, fused=True),
    "adamw": partial(torch.optim.AdamW, fused=True),
    "rmsprop": partial(torch.optim.RMSprop, foreach=True),
}
COPIES = ["save", "load", "to_device", "to_host"]


def rows(wanted: list[dict[str, str]], device: str, dtype: torch.dtype) -> Iterator[dict[str, str]]:
    """Times the ops, sizes and layouts of Volute's rows."""
    scale = 8 if device == "cuda" else 1
    for row in wanted:
        name, large = row["name"], row["size"] == "large"
        if name in OPTIMIZERS or name in COPIES:
            timer = time_optimizer if name in OPTIMIZERS else time_copy
            times = [timer(name, [256 * scale, 256] if large else [16, 16], device, dtype)] * 2
        else:
            shapes = (
                ([32, 16], [4096 * scale, 1024]) if name in MATRIX_OPS else ([2, 8, 8, 8], [16 * scale, 64, 64, 64])
            )
            inputs = inputs_of(shapes[large], row["layout"] == "dense", device, dtype)
            times = time_op((MATRIX_OPS | PICTURE_OPS)[name], inputs, device)
        yield {"forward_us": f"{1e6 * times[0]:.2f}", "both_us": f"{1e6 * times[1]:.2f}"}


def inputs_of(shape: list[int], dense: bool, device: str, dtype: torch.dtype) -> SimpleNamespace:
    def operand(sizes: list[int]) -> torch.Tensor:
        x = torch.randn(sizes, device=device, dtype=dtype)
        return (channels_last(x) if dense else x.T.contiguous().T if x.dim() == 2 else x).requires_grad_()

    return SimpleNamespace(
        x=operand(shape),
        y=operand(shape),
        weight=torch.randn(shape[1], device=device, dtype=dtype, requires_grad=True),
        labels=torch.randint(shape[1], shape[:1], device=device),
        index=torch.randint(shape[1], shape, device=device),
        rows=torch.randint(shape[0], shape[:1], device=device),
        filter=(operand([64, shape[1], 3, 3]).detach() / 24).requires_grad_(),
    )


def time_op(op: Op, inputs: SimpleNamespace, device: str) -> list[float]:
    with torch.no_grad():
        forward = median_seconds(device, lambda: op(inputs))
    sample = op(inputs)
    if not sample.requires_grad:
        return [forward, forward]
    leaves, weights = [inputs.x, inputs.y, inputs.weight, inputs.filter], torch.randn_like(sample)
    return [
        forward,
        median_seconds(device, lambda: torch.autograd.grad(op(inputs), leaves, weights, allow_unused=True)),
    ]


def time_optimizer(name: str, shape: list[int], device: str, dtype: torch.dtype) -> float:
    parameters = [torch.randn(shape, device=device, dtype=dtype, requires_grad=True) for _ in range(64)]
    for parameter in parameters:
        parameter.grad = torch.randn_like(parameter)
    return median_seconds(device, OPTIMIZERS[name](parameters).step)


def time_copy(name: str, shape: list[int], device: str, dtype: torch.dtype) -> float:
    """As in Volute, a saved file has reached the disk, and loaded tensors no longer depend on it."""
    if name.startswith("to_"):
        source, target = ("cpu", device) if name == "to_device" else (device, "cpu")
        x = torch.randn(64 * shape[0], shape[1], device=source, dtype=dtype)
        return median_seconds(device, lambda: x.to(target))
    state = {str(i): torch.randn(shape, device=device, dtype=dtype) for i in range(64)}
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/state.safetensors"

        def save() -> None:
            save_file(state, path)
            with open(path) as file:
                os.fsync(file)

        def load() -> list[torch.Tensor]:
            return [x.to(device, copy=True) for x in load_file(path).values()]

        save()
        return median_seconds(device, save if name == "save" else load)
