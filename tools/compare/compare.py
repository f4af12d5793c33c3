#!/usr/bin/env python3
"""Runs `volute bench` and PyTorch in one go, and prints Volute's speed-ups. It needs torchvision and safetensors."""

import argparse
import csv
import os
import re
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

HERE = Path(__file__).parent
# With these PyTorch keeps freed memory, which makes its CPU steps up to 1.5 times as fast. They act only at start-up.
MALLOC = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 34)}
if __name__ == "__main__" and not MALLOC.keys() <= os.environ.keys():
    os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | MALLOC)

import timing  # noqa: E402
import torch  # noqa: E402
import torch_conv  # noqa: E402
import torch_model  # noqa: E402
import torch_ops  # noqa: E402

CLASSIFIERS = ["resnet50", "resnext50_32x4d", "mobilenet_v2", "efficientnet_b0", "convnext_tiny"]
PASSES = ["forward_us", "data_grad_us", "weight_grad_us"]
Row = dict[str, str]


def bench(args: argparse.Namespace, *words: str) -> list[str]:
    command = [args.volute, "bench", *words, "--device", args.device, "--dtype", args.dtype]
    environment = {key: value for key, value in os.environ.items() if key not in MALLOC}
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, env=environment).stdout.splitlines()


def summarise(speedups: dict[str, list[float]]) -> None:
    for name, values in speedups.items():
        print(f"# {name}: geometric mean {statistics.geometric_mean(values):.2f}, least {min(values):.2f}")


def floor_us(args: argparse.Namespace, row: Row) -> float:
    """The longer of moving a pass's bytes and doing its direct arithmetic."""
    gpu = args.device == "cuda"
    half = args.dtype != "f32" and row["path"] != "depthwise"
    gflops = args.gflops or ((800e3 if half else 60e3) if gpu else torch.get_num_threads() * (450 if half else 225))
    bandwidth = args.bandwidth or (3000 if gpu else min(30 * torch.get_num_threads(), 200))
    return max(1e6 * float(row["gflop"]) / gflops, 1e3 * float(row["mbytes"]) / bandwidth)


def in_turns(
    args: argparse.Namespace, words: list[str], peer: Callable[[list[Row]], Iterator[Row]], keys: list[str]
) -> list[tuple[Row, Row]]:
    """Both sides' rows, with the least time of any round under each key.

    After the first round they take turns name by name, since a shared machine's speed changes within seconds.
    """

    def ours(wanted: str) -> list[Row]:
        return list(csv.DictReader(bench(args, *words, "--filter", wanted)))

    first = ours(args.filter)
    pairs = list(zip(first, peer(first), strict=True))
    for name in list(dict.fromkeys(row["name"] for row in first)) * (args.rounds - 1):
        again = [row for row in ours(name) if row["name"] == name]
        kept = [pair for pair in pairs if pair[0]["name"] == name]
        for old, new in zip(kept, zip(again, peer(again), strict=True), strict=True):
            for best, row in zip(old, new, strict=True):
                best.update({key: min(best[key], row[key], key=float) for key in keys})
    return pairs


def compare_conv(args: argparse.Namespace) -> None:
    with open(args.shapes, encoding="utf-8-sig") as file:
        lines = file.readlines()
    dialect = csv.Sniffer().sniff(lines[0], ",;\t")
    shapes = {shape["name"]: shape for shape in csv.DictReader(lines, dialect=dialect)}

    def peer_rows(rows: list[Row]) -> Iterator[Row]:
        return torch_conv.rows([shapes[row["name"]] for row in rows], args.device, timing.DTYPES[args.dtype])

    speedups = defaultdict(list)
    print("name,path,volute_us,pytorch_us,speedup,forward,data_grad,weight_grad,over_floor")
    for row, peer in in_turns(args, ["conv", "--shapes", args.shapes], peer_rows, PASSES):
        total, peer_total = (sum(float(each[key]) for key in PASSES) for each in (row, peer))
        each_pass = [float(peer[key]) / float(row[key]) for key in PASSES]
        speedups[row["path"]].append(peer_total / total)
        speedups["single passes"] += each_pass
        ratios = [peer_total / total, *each_pass, total / (3 * floor_us(args, row))]
        print(row["name"], row["path"], f"{total:.0f},{peer_total:.0f}", *(f"{r:.2f}" for r in ratios), sep=",")
    summarise(speedups)


def compare_ops(args: argparse.Namespace) -> None:
    keys = ["forward_us", "both_us"]
    peer_rows = partial(torch_ops.rows, device=args.device, dtype=timing.DTYPES[args.dtype])
    speedups = defaultdict(list)
    print("name,size,layout,forward_us,both_us,forward_speedup,both_speedup")
    for row, peer in in_turns(args, ["ops"], peer_rows, keys):
        ratios = [float(peer[key]) / float(row[key]) for key in keys]
        speedups[f"{row['size']}, forward"].append(ratios[0])
        speedups[f"{row['size']}, with backward"].append(ratios[1])
        print(*row.values(), *(f"{r:.2f}" for r in ratios), sep=",")
    summarise(speedups)


def volute_step(args: argparse.Namespace, name: str) -> tuple[float, float]:
    """Milliseconds, and peak MiB."""
    words = ["model", name, "--batch", str(args.batch), "--size", str(args.size), "--job", args.job]
    lines = bench(args, *words, *(["--varying", "--steps", str(args.varying)] if args.varying else []))
    median, _, memory = map(float, re.findall(r"[\d.]+", lines[-1]))
    return float(lines[-2].split()[1]) if args.varying else median, memory


def peer_step(args: argparse.Namespace, name: str, peer: str) -> tuple[float, float]:
    """The same, with a peak of 0 where it is not known."""
    job = torch_model.Job(name, args.batch, args.size, args.job == "train", args.device, timing.DTYPES[args.dtype])
    if args.varying:
        return 1e3 * torch_model.varying(job, args.varying), 0
    if peer == "onnxruntime":
        return 1e3 * torch_model.onnx_runtime(job), 0
    seconds, peak = torch_model.steady(job, peer == "compile")
    torch.cuda.empty_cache()
    return 1e3 * seconds, peak or 0


def compare_models(args: argparse.Namespace) -> None:
    speedups = defaultdict(list)
    print("name,peer,volute_ms,peer_ms,speedup,volute_mib,peer_mib")
    for name in args.names:
        rounds = [
            [volute_step(args, name), *(peer_step(args, name, peer) for peer in args.peers)] for _ in range(args.rounds)
        ]
        (ours, memory), *others = map(min, zip(*rounds, strict=True))
        for peer, (theirs, peak) in zip(args.peers, others, strict=True):
            speedups[peer].append(theirs / ours)
            figures = f"{ours:.3f},{theirs:.3f},{theirs / ours:.2f},{memory:.0f}"
            print(name, peer, figures, f"{peak:.0f}" if peak else "", sep=",", flush=True)
    summarise(speedups)


def main() -> None:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("--volute", default=str(HERE.parent / "run"), help="the command to time")
    common.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    common.add_argument("--dtype", default="f32", choices=timing.DTYPES)
    common.add_argument("--rounds", type=int, default=1, help="take turns this often, and keep each side's best")
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)

    conv = commands.add_parser("conv", parents=[common], help="the three passes of each convolution in a file")
    conv.add_argument("--shapes", default=str(HERE / "conv-shapes.csv"))
    conv.add_argument("--filter", default="", help="only shapes with this in their name or path")
    conv.add_argument("--gflops", type=float, help="the peak rate, for the floor (default: an H100's, or Zen 5's)")
    conv.add_argument("--bandwidth", type=float, help="GB/s, for the floor")
    conv.set_defaults(run=compare_conv)

    ops = commands.add_parser("ops", parents=[common], help="each family of ops")
    ops.add_argument("--filter", default="", help="only ops with this in their name")
    ops.set_defaults(run=compare_ops)

    models = commands.add_parser("models", parents=[common], help="whole steps")
    models.add_argument("names", nargs="*", default=CLASSIFIERS)
    models.add_argument("--batch", type=int, default=16)
    models.add_argument("--size", type=int, default=224)
    models.add_argument("--job", default="train", choices=["train", "infer"])
    models.add_argument("--peers", nargs="+", default=["eager"], choices=["eager", "compile", "onnxruntime"])
    models.add_argument("--varying", type=int, metavar="STEPS", help="give each step a size of its own")
    models.set_defaults(run=compare_models)

    args = parser.parse_args()
    timing.prepare(args.device)
    hardware = torch.cuda.get_device_name() if args.device == "cuda" else "CPU"
    print(f"# PyTorch {torch.__version__}, {hardware}, {torch.get_num_threads()} threads")
    args.run(args)


if __name__ == "__main__":
    main()
