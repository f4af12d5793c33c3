"""Runs the command on small generated data. CTest names the programs in the environment."""

import csv
import os
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

import numpy as np
from PIL import Image

VOLUTE = os.environ["VOLUTE_COMMAND"]
CHECKPOINT = "checkpoint.safetensors"
# Only a hang takes this long.
PATIENCE = 300


def write_pictures(folder, classes=("red", "green", "blue"), count=12, name="{}.png"):
    """Noise, with a colour for each class."""
    noise = np.random.default_rng(0)
    for label, title in enumerate(classes):
        (folder / title).mkdir(parents=True)
        for number in range(count):
            pixels = noise.integers(0, 128, (30 + number, 40, 3), dtype=np.uint8)
            pixels[..., label % 3] += 100
            Image.fromarray(pixels).save(folder / title / name.format(number))


def metrics(out):
    with open(out / "metrics.csv") as file:
        return [{key: float(cell) for key, cell in row.items() if key != "seconds"} for row in csv.DictReader(file)]


class JobTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.data = self.folder / "data"
        self.out = self.folder / "out"
        write_pictures(self.data)

    def train(self, **changes):
        """The command line of a small job. True stands for a flag, and None leaves an option out."""
        options = {"data": self.data, "out": self.out, "model": "small", "size": 16, "batch": 8, "epochs": 3}
        options |= {"seed": 1, "threads": 1, "device": "cpu"} | changes
        words = [VOLUTE, "train"]
        for name, value in options.items():
            if value is not None:
                words += ["--" + name.replace("_", "-"), *([] if value is True else [value])]
        return words

    def start(self, words, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "errors": "replace"}
        process = self.enterContext(subprocess.Popen([str(word) for word in words], **pipes, **options))
        self.addCleanup(process.terminate)
        return process

    def finish(self, process, status=0):
        output = process.communicate(timeout=PATIENCE)[0]
        self.assertEqual(process.returncode, status, output)
        return output

    def execute(self, words, status=0, **options):
        return self.finish(self.start(words, **options), status)

    def wait_for(self, process, folder, pattern):
        """Returns whether such a file appeared before the process ended."""
        deadline = time.monotonic() + PATIENCE
        while not any(folder.glob(pattern)):
            self.assertLess(time.monotonic(), deadline)
            if process.poll() is not None:
                return False
            time.sleep(0.0002)
        return True
