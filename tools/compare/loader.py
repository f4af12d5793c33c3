#!/usr/bin/env python3
"""Compares the rates at which Volute and PyTorch deliver decoded, augmented JPEGs, on the same cores.

Both take a random resized crop at 224, flip it, and give normalised f32 batches. The first epoch is not timed.
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision import datasets, io
from torchvision.transforms import v2


def write_pictures(folder: Path, count: int, width: int, height: int) -> None:
    """Noise at every scale, which compresses about as a photograph does."""
    noise = np.random.default_rng(0)
    for number in range(count):
        pixels = np.full((height, width, 3), 128.0)
        for scale, strength, channels in ((64, 40, 3), (16, 20, 3), (4, 14, 1), (1, 6, 1)):
            layer = 128 + strength * noise.standard_normal((height // scale + 1, width // scale + 1, channels))
            coarse = Image.fromarray(layer.clip(0, 255).astype(np.uint8).squeeze())
            pixels += np.atleast_3d(np.asarray(coarse.resize((width, height)))) - 128.0
        path = folder / str(number % 4) / f"{number}.jpg"
        path.parent.mkdir(exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=90)


def decode_to_tensor(path: str) -> torch.Tensor:
    return io.decode_image(path, io.ImageReadMode.RGB)


def torch_rate(args: argparse.Namespace, folder: Path, pillow: bool) -> float:
    steps = [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]
    transform = v2.Compose([*steps, v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225], inplace=True)])
    decode = datasets.folder.pil_loader if pillow else decode_to_tensor
    pictures = datasets.ImageFolder(folder, transform, loader=decode)
    loader = torch.utils.data.DataLoader(
        pictures, args.batch, shuffle=True, num_workers=args.workers, persistent_workers=True
    )
    for _ in loader:
        pass
    start = time.perf_counter()
    count = sum(len(labels) for _ in range(args.epochs) for _, labels in loader)
    return count / (time.perf_counter() - start)


def compare(args: argparse.Namespace, folder: Path) -> None:
    command = [args.program, folder, args.batch, args.workers, args.epochs]
    volute = float(subprocess.check_output([str(word) for word in command]))
    print(f"loader,pictures_per_second,volute_speedup\nVolute,{volute:.0f},")
    for name, pillow in (("PyTorch with Pillow", True), ("PyTorch with torchvision.io", False)):
        rate = torch_rate(args, folder, pillow)
        print(f"{name},{rate:.0f},{volute / rate:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--program", type=Path, default=Path(__file__).parents[2] / "build/release/bin/compare-loader")
    parser.add_argument("--data", type=Path, help="a folder for each class, in place of generated pictures")
    parser.add_argument("--count", type=int, default=512, help="pictures to generate")
    parser.add_argument("--size", type=int, nargs=2, default=[500, 375], help="their width and height")
    parser.add_argument("--batch", type=int, default=32, help="pictures in a batch")
    parser.add_argument("--workers", type=int, default=os.cpu_count(), help="threads or processes")
    parser.add_argument("--epochs", type=int, default=4, help="timed passes")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.data is None:
            write_pictures(Path(scratch), args.count, *args.size)
        compare(args, args.data or Path(scratch))


if __name__ == "__main__":
    main()
