"""The peers' side of `volute bench model`."""

import io
import statistics
from dataclasses import dataclass

import torch
import torch._inductor.config
import twins
from timing import Work, captured, channels_last, median_seconds, seconds_of
from torch.nn import functional


@dataclass
class Job:
    name: str
    batch: int
    size: int
    trains: bool
    device: str
    dtype: torch.dtype

    def input_shape(self, height: int, width: int) -> list[int]:
        others = {
            "mlp": [32],
            "unet3d": [3, self.size, height, width],
            "vocoder": [80, width],
            "vocoder_discriminator": [1, width],
        }
        return [self.batch, *others.get(self.name, [3, height, width])]


class Stepper:
    """A model with its data and optimizer. Training keeps f32 weights under autocast; inference casts them first."""

    def __init__(self, job: Job, compiled: bool) -> None:
        self.job = job
        self.stored = torch.float32 if job.trains else job.dtype
        model = twins.create(job.name).to(job.device, self.stored).train(job.trains)
        layout = torch.channels_last_3d if job.name == "unet3d" else torch.channels_last
        parameters = model.to(memory_format=layout).parameters()
        self.optimizer = (
            torch.optim.Adam(parameters, fused=True)
            if job.name == "mlp"
            else torch.optim.SGD(parameters, 0.01, 0.9, fused=True)
        )
        torch._inductor.config.freezing = not job.trains
        self.model = torch.compile(model) if compiled else model
        self.make_data(job.size, job.size)

    def make_data(self, height: int, width: int) -> None:
        x = torch.randn(self.job.input_shape(height, width), device=self.job.device, dtype=self.stored)
        self.x = channels_last(x) if x.dim() > 3 else x
        self.target: torch.Tensor | None = None

    def step(self) -> None:
        if not self.job.trains:
            with torch.no_grad():
                self.model(self.x)
            return
        with torch.autocast(
            self.job.device, self.job.dtype, enabled=self.job.dtype != torch.float32, cache_enabled=False
        ):
            y = self.model(self.x)
            regresses = self.job.name.startswith("vocoder")
            if self.target is None:
                labels = torch.randint(y.size(1), y[:, 0].shape, device=y.device)
                self.target = torch.randn(y.shape, device=y.device) if regresses else labels
            loss = (functional.l1_loss if regresses else functional.cross_entropy)(y, self.target)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()


def steady(job: Job, compiled: bool) -> tuple[float, float | None]:
    """Seconds for a step and, on a GPU, peak MiB. A compiled step also runs as a CUDA graph."""
    stepper = Stepper(job, compiled)
    work: Work = stepper.step
    seconds_of(job.device, work, 3 if job.device == "cuda" else 2)
    peak = None
    if job.device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        work()
        peak = torch.cuda.max_memory_allocated() / 2**20
        work = captured(work) if compiled else work
    once = seconds_of(job.device, work)
    calls = 5 if job.device == "cuda" else max(int(0.01 / once), 1)
    return statistics.median(seconds_of(job.device, work, calls) for _ in range(5 if once > 0.1 else 15)), peak


def varying(job: Job, steps: int) -> float:
    """The mean seconds of steps that each have a size of their own, with autotuning off."""
    torch.backends.cudnn.benchmark = False
    stepper = Stepper(job, compiled=False)
    stepper.step()
    side = next(n for n in range(1, steps + 2) if n * n >= steps and n % 7 != 0)
    total = 0.0
    for i in range(steps):
        row, column = divmod(i * 7 % side**2, side)
        stepper.make_data(job.size + 1 + row, job.size + column)
        total += seconds_of(job.device, stepper.step)
    return total / steps


def onnx_runtime(job: Job) -> float:
    import onnxruntime  # Only this comparison needs it.

    x = torch.randn(job.input_shape(job.size, job.size))
    file = io.BytesIO()
    torch.onnx.export(twins.create(job.name).eval(), (x,), file, input_names=["x"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(file.getvalue(), options)
    feed = {"x": x.numpy()}
    return median_seconds("cpu", lambda: session.run(None, feed))
