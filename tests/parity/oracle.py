"""Answers the parity tests with PyTorch's results.

Each line of standard input names a function below and its arguments, separated by tabs. The answer goes to the
NumPy archive that the command line names. Keys that start with "want." are the results that Volute must match.
"""

import contextlib
import math
import sys
import warnings
import zlib
from pathlib import Path

import numpy as np
import torch
from torch import nn

DTYPES = {"f64": torch.float64, "f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}
MOMENTS_OF = 1 << 16


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64)


def scope():
    """What the tables' expressions may use. A tensor in f64 stands for one in the dtype under test."""
    return {
        "torch": torch,
        "nn": nn,
        "F": nn.functional,
        "optim": torch.optim,
        "lr": torch.optim.lr_scheduler,
        "inf": math.inf,
        "nan": math.nan,
        "r": normal,
        "u": lambda low, high, *shape: torch.rand(shape, dtype=torch.float64) * (high - low) + low,
        "i": lambda low, high, *shape: torch.randint(low, high, shape),
        "mask": lambda *shape: torch.rand(shape) < 0.5,
        "t": lambda *values: torch.tensor(values, dtype=torch.float64),
    }


def rounded(x, dtype):
    return x.to(DTYPES[dtype]).double() if x.dtype == torch.float64 else x


def keyed(prefix, items):
    return {f"{prefix}.{key}": value.detach().clone() for key, value in items}


def gradients(outputs, weights, leaves, **options):
    total = sum((y * dy).sum() for y, dy in zip(outputs, weights, strict=True))
    if not total.requires_grad:
        return [torch.zeros_like(leaf) for leaf in leaves]
    return torch.autograd.grad(total, leaves, retain_graph=True, materialize_grads=True, **options)


def function(dtype, inputs, expression, layer, mode, order):
    """An expression of a, b, c, d and a layer m, with its first and second derivatives."""
    names = scope()
    m = names["m"] = eval(layer or "nn.Identity()", names).double().train(mode == "train")
    for key, value in m.state_dict().items():
        if value.is_floating_point():
            value.copy_(
                rounded(value + (normal(*value.shape).abs() if "var" in key else normal(*value.shape)) / 8, dtype)
            )
    answer = keyed("state", m.state_dict().items())
    given = [rounded(x, dtype).requires_grad_(x.dtype == torch.float64) for x in eval(f"[{inputs}]", names)]
    names.update(zip("abcd", given, strict=False))
    outputs = eval(expression, names)
    outputs = [outputs] if torch.is_tensor(outputs) else list(outputs)
    answer |= keyed("x", enumerate(given)) | keyed("want.y", enumerate(outputs))
    answer |= keyed("want.state", m.state_dict().items())

    leaves = [x for x in given if x.requires_grad] + list(m.parameters())
    if not (leaves and any(y.requires_grad for y in outputs)):
        return answer
    weights = [rounded(normal(*y.shape), dtype).requires_grad_() for y in outputs]
    answer |= keyed("dy", enumerate(weights)) | keyed("want.dx", enumerate(gradients(outputs, weights, leaves)))
    if order == "second":
        directions = [normal(*leaf.shape) for leaf in leaves]
        second = gradients(gradients(outputs, weights, leaves, create_graph=True), directions, leaves + weights)
        answer |= keyed("ddx", enumerate(directions)) | keyed("want.second", enumerate(second))
    return answer


def training(dtype, setup, step):
    """Twelve steps of a model m, whose last layer is left out of every third. `seen` is kept after each."""
    names = scope()
    m = nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 6)).to(DTYPES[dtype])
    x = normal(12, 5, 4).to(DTYPES[dtype])
    answer = keyed("state", m.state_dict().items()) | {"x": x}
    names.update(m=m, p=list(m.parameters()), seen=[])
    exec(setup, names)
    for k, batch in enumerate(x):
        m.zero_grad()
        names.update(k=k, loss=((m[0] if k % 3 == 1 else m)(batch) - 1).square().mean())
        exec(step, names)
        answer |= keyed(f"want.step{k}", [*m.state_dict().items(), *enumerate(names["seen"])])
    return answer


def autocast(dtype, inputs, expression):
    """An expression of f32 tensors under autocast. Its results and their sizes in bytes, and the gradients."""
    names = scope()
    given = [x.float().requires_grad_() if x.is_floating_point() else x for x in eval(f"[{inputs}]", names)]
    names.update(zip("abcd", given, strict=False))
    with torch.autocast("cpu", DTYPES[dtype]):
        y = eval(expression, names)
    dy = torch.randn(y.shape)
    grads = gradients([y], [dy], [x for x in given if x.requires_grad])
    answer = {"dy": dy, "want.y": y.detach().float(), "bytes": torch.tensor(y.element_size())}
    return answer | keyed("x", enumerate(given)) | keyed("want.dx", enumerate(grads))


def run_model(model, state, x, dy, dtype):
    """The logits in both modes, and every eleventh element of each parameter's gradient."""
    stored = torch.float64 if dtype == "f64" else torch.float32
    model.to(stored).load_state_dict(state)
    with torch.autocast("cpu", DTYPES[dtype], DTYPES[dtype] != stored, cache_enabled=False):
        with torch.no_grad():
            logits = model.eval()(x.to(stored))
        y = model.train()(x.to(stored))
    grads = torch.autograd.grad((y * dy).sum(), list(model.parameters()))
    return {"eval": logits, "train": y.detach(), "grad": torch.cat([g.flatten()[::11] for g in grads])}


@torch.no_grad()
def condition(model, x):
    """Makes a fresh model a sharp test on x, and returns its logits.

    Scales and shifts become unequal and not tiny. Running statistics fit the batch, which keeps the signal alive in
    eval mode. No ReLU's input stays near zero, where chance would decide a mask and so the gradient's error.
    """
    norms = []

    def clear_zero(_, inputs):
        values = inputs[0].transpose(0, 1).flatten(1).sort().values
        middle = values[:, values.size(1) // 4 : values.size(1) * 3 // 4 + 1]
        centre = (middle[:, 1:] + middle[:, :-1]).gather(1, middle.diff().argmax(1, True)).flatten() / 2
        norms[-1].bias -= centre
        return (inputs[0].movedim(1, -1) - centre).movedim(-1, 1)

    for key, value in model.named_parameters():
        if value.dim() == 1 or "layer_scale" in key:
            value += torch.randn(value.shape) / 8
    with contextlib.ExitStack() as hooks:
        for module in model.modules():
            if type(module).__name__ in ("Dropout", "StochasticDepth"):
                module.p = 0.0
            elif isinstance(module, nn.BatchNorm2d | nn.BatchNorm3d):
                module.momentum = 1.0
                hooks.enter_context(module.register_forward_hook(lambda norm, *_: norms.append(norm)))
            elif isinstance(module, nn.ReLU | nn.ReLU6):
                hooks.enter_context(module.register_forward_pre_hook(clear_zero))
        return model(x)


def zoo(maker, shape, precisions):
    """A model's results in f64, how far PyTorch is from them in each precision, and its fresh weights' moments."""
    import twins

    model = eval(maker, vars(twins))
    start = {key: value.flatten()[:MOMENTS_OF].double() for key, value in model.state_dict().items()}
    answer = {f"start.{key}": torch.stack(torch.std_mean(value, correction=0)) for key, value in start.items()}
    x = torch.randn(eval(shape))
    dy = torch.randn(condition(model, x).shape)
    state = {key: value.clone() for key, value in model.state_dict().items()}
    own = {dtype: run_model(model, state, x, dy, dtype) for dtype in precisions.split()}
    for key, exact in run_model(model, state, x, dy, "f64").items():
        answer[f"want.{key}"] = exact
        answer |= {f"{dtype}.{key}": (results[key] - exact).norm() / exact.norm() for dtype, results in own.items()}
    return answer | {"x": x, "dy": dy} | {f"state.{key}": value for key, value in state.items()}


def main():
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    # The fused weight norm treats the norms as constants in its second derivative, so the formula stands in for it.
    torch._weight_norm = lambda v, g, dim: v * (g / torch.norm_except_dim(v, 2, dim))
    sys.dont_write_bytecode = True
    sys.path.append(str(Path(__file__).resolve().parents[2] / "tools" / "compare"))
    functions = {f.__name__: f for f in (function, training, autocast, zoo)}
    print("ready", flush=True)
    for line in sys.stdin:
        name, *arguments = line.rstrip("\n").split("\t")
        torch.manual_seed(zlib.crc32(line.encode()))
        try:
            answer = functions[name](*arguments)
            np.savez(sys.argv[1], **{key: value.contiguous().numpy() for key, value in answer.items()})
            print("ok", flush=True)
        except Exception as error:
            print(repr(error), flush=True)


if __name__ == "__main__":
    main()
