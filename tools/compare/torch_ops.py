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
    "sin": lambda t: t.x.sin(),
    "softplus": lambda t: functional.softplus(t.x),
    "pow": lambda t: t.x.abs().pow(t.y),
    "less": lambda t: t.x < t.y,
    "where": lambda t: torch.where(t.x < t.y, t.x, t.y),
    "randn": lambda t: torch.randn_like(t.x),
    "cast": lambda t: t.x.half(),
    "dropout": lambda t: functional.dropout(t.x, 0.1),
    "cat": lambda t: torch.cat([t.x, t.y], 1),
    "sum": lambda t: t.x.sum(),
    "sum_rows": lambda t: t.x.sum(1),
    "sum_columns": lambda t: t.x.sum(0),
    "max_rows": lambda t: t.x.amax(1),
    "argmax": lambda t: t.x.argmax(1),
    "var": lambda t: t.x.var(1),
    "logsumexp": lambda t: t.x.logsumexp(1),
    "normalize": lambda t: functional.normalize(t.x),
    "cumsum": lambda t: t.x.cumsum(1),
    "sort": lambda t: t.x.sort(stable=True).values,
    "topk": lambda t: t.x.topk(5).values,
    "gather": lambda t: t.x.gather(1, t.index),
    "index_select": lambda t: t.x.index_select(0, t.rows),
    "scatter_add": lambda t: t.x.scatter_add(1, t.index, t.y),
    "embedding": lambda t: functional.embedding(t.rows, t.x),
    "one_hot": lambda t: functional.one_hot(t.labels, t.x.size(1)),
    "matmul": lambda t: t.x @ t.y[: t.x.size(1)],
    "matrix_vector": lambda t: t.x @ t.weight,
    "softmax": lambda t: t.x.softmax(1),
    "layer_norm": lambda t: functional.layer_norm(t.x, t.weight.shape, t.weight, t.weight),
    "cross_entropy": lambda t: functional.cross_entropy(t.x, t.labels),
    "binary_cross_entropy": lambda t: functional.binary_cross_entropy_with_logits(t.x, t.y.detach()),
    "mse_loss": lambda t: functional.mse_loss(t.x, t.y),
}


def attention(t: SimpleNamespace, causal: bool) -> torch.Tensor:
    """PyTorch's fused kernels need the features to be contiguous."""
    query, key = (x.unflatten(1, [4, -1]).mT for x in (t.x, t.y))
    query, key = (x if x.stride(-1) == 1 else x.contiguous() for x in (query, key))
    return functional.scaled_dot_product_attention(query, key, key, is_causal=causal)


def stft(t: SimpleNamespace) -> torch.Tensor:
    signal = t.x.flatten(1).to(torch.promote_types(t.x.dtype, torch.float32))
    window = signal.new_ones(4 * t.x.size(1))
    return torch.view_as_real(torch.stft(signal, len(window), window=window, return_complex=True))


SEQUENCE_OPS: dict[str, Op] = {
    "batched_matmul": lambda t: t.x @ t.y.mT,
    "attention": partial(attention, causal=False),
    "causal_attention": partial(attention, causal=True),
    "lstm": lambda t: t.lstm(t.x.permute(2, 0, 1))[0],
    "gru": lambda t: t.gru(t.x.permute(2, 0, 1))[0],
    "stft": stft,
}


def gradient_penalty(t: SimpleNamespace) -> torch.Tensor:
    with torch.enable_grad():
        score = functional.conv2d(t.x, t.filter, padding=1).tanh().sum()
        return torch.autograd.grad(score, t.x, create_graph=True)[0].square().mean()


PICTURE_OPS: dict[str, Op] = {
    "max_pool": lambda t: functional.max_pool2d(t.x, 3, 2, 1),
    "avg_pool": lambda t: functional.avg_pool2d(t.x, 2),
    "global_pool": lambda t: functional.adaptive_avg_pool2d(t.x, 1),
    "adaptive_pool": lambda t: functional.adaptive_avg_pool2d(t.x, 7),
    "batch_norm": lambda t: functional.batch_norm(t.x, None, None, t.weight, t.weight, training=True),
    "group_norm": lambda t: functional.group_norm(t.x, 8, t.weight, t.weight),
    "instance_norm": lambda t: functional.instance_norm(t.x, weight=t.weight, bias=t.weight),
    "pad_reflect": lambda t: functional.pad(t.x, [1, 1, 1, 1], "reflect"),
    "upsample_nearest": lambda t: functional.interpolate(t.x, scale_factor=2),
    "upsample_linear": lambda t: functional.interpolate(t.x, scale_factor=2, mode="bilinear"),
    "resize": lambda t: functional.interpolate(t.x, scale_factor=1.5, mode="bilinear"),
    "grid_sample": lambda t: functional.grid_sample(t.x, t.grid, align_corners=False),
    "pixel_shuffle": lambda t: functional.pixel_shuffle(t.x, 2),
    "conv_transpose": lambda t: functional.conv_transpose2d(t.x, t.filter.transpose(0, 1), stride=2, padding=1),
    "pixel_softmax": lambda t: t.x.softmax(1),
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
    families = [
        (MATRIX_OPS, [32, 16], [4096 * scale, 1024]),
        (SEQUENCE_OPS, [2, 16, 8], [16 * scale, 256, 256]),
        (PICTURE_OPS, [2, 8, 8, 8], [16 * scale, 64, 64, 64]),
    ]
    for row in wanted:
        name, large = row["name"], row["size"] == "large"
        if name in OPTIMIZERS or name in COPIES:
            timer = time_optimizer if name in OPTIMIZERS else time_copy
            times = [timer(name, [256 * scale, 256] if large else [16, 16], device, dtype)] * 2
        else:
            ops, *shapes = next(family for family in families if name in family[0])
            inputs = inputs_of(shapes[large], row["layout"] == "dense", device, dtype)
            times = time_op(ops[name], inputs, device)
        yield {"forward_us": f"{1e6 * times[0]:.2f}", "both_us": f"{1e6 * times[1]:.2f}"}


def inputs_of(shape: list[int], dense: bool, device: str, dtype: torch.dtype) -> SimpleNamespace:
    def operand(sizes: list[int]) -> torch.Tensor:
        x = torch.randn(sizes, device=device, dtype=dtype)
        return (channels_last(x) if dense else x.T.contiguous().T if x.dim() == 2 else x).requires_grad_()

    side = shape[2] if len(shape) == 4 else 1
    across = torch.linspace(-1, 1, side).expand(side, side)
    grid = torch.stack([across, across.T], -1) + 0.05 * torch.randn(shape[0], side, side, 2)
    return SimpleNamespace(
        x=operand(shape),
        y=operand(shape),
        weight=torch.randn(shape[1], device=device, dtype=dtype, requires_grad=True),
        labels=torch.randint(shape[1], shape[:1], device=device),
        index=torch.randint(shape[1], shape, device=device),
        rows=torch.randint(shape[0], shape[:1], device=device),
        filter=(operand([64, shape[1], 3, 3]).detach() / 24).requires_grad_(),
        grid=grid.to(device, dtype).requires_grad_(),
        lstm=torch.nn.LSTM(shape[1], shape[1]).to(device, dtype),
        gru=torch.nn.GRU(shape[1], shape[1]).to(device, dtype),
    )


def time_op(op: Op, inputs: SimpleNamespace, device: str) -> list[float]:
    with torch.no_grad():
        forward = median_seconds(device, lambda: op(inputs))
    sample = op(inputs)
    if not sample.requires_grad:
        return [forward, forward]
    leaves = [inputs.x, inputs.y, inputs.weight, inputs.filter, inputs.grid]
    leaves += [*inputs.lstm.parameters(), *inputs.gru.parameters()]
    weights = torch.randn_like(sample)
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
