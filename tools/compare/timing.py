"""Times PyTorch as `volute bench` times Volute."""

import statistics
import time
from collections.abc import Callable

import torch

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16, "f64": torch.float64}
Work = Callable[[], object]


def seconds_of(device: str, work: Work, calls: int = 1) -> float:
    """The time of one call, until the device has finished."""
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    wait()
    start = time.perf_counter()
    for _ in range(calls):
        work()
    wait()
    return (time.perf_counter() - start) / calls


def captured(work: Work) -> Work:
    """The work as a CUDA graph, which has no launch cost."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        work()
    return graph.replay


def median_seconds(device: str, work: Work, *, capture: bool = False) -> float:
    first = seconds_of(device, work)
    if capture:
        work = captured(work)
    once = seconds_of(device, work)
    if device == "cpu" and once > 0.3:
        return min(first, once, seconds_of(device, work))
    calls = min(max(int((4e-3 if device == "cuda" else 2e-4) / once), 1), 200)
    times: list[float] = []
    while len(times) < 3 or (len(times) < (7 if device == "cuda" else 15) and sum(times) * calls < 0.25):
        times.append(seconds_of(device, work, calls))
    return statistics.median(times)


def channels_last(x: torch.Tensor) -> torch.Tensor:
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


def prepare(device: str) -> None:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    if device == "cuda":
        torch.cuda.set_stream(torch.cuda.Stream())  # The default stream cannot be captured.
