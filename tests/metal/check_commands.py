"""Runs the volute command with and without the stand-in.

Usage: check_commands.py VOLUTE PLUGIN_FOLDER BUILD_FOLDER
"""

import csv
import gzip
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

FASHION = Path(__file__).parents[2] / "tools/volute/share/fashion-mnist"


def volute(*words, plugins=""):
    environment = os.environ | {"VOLUTE_BACKEND_PATH": plugins}
    result = subprocess.run([sys.argv[1], *map(str, words)], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def write_first_pictures(folder, count):
    for source in FASHION.glob("*.gz"):
        data = gzip.decompress(source.read_bytes())
        header, item = (16, 28 * 28) if "images" in source.name else (8, 1)
        (folder / source.stem).write_bytes(data[:4] + count.to_bytes(4, "big") + data[8 : header + count * item])


class Commands(unittest.TestCase):
    def test_only_the_tests_find_the_stand_in(self):
        self.assertIn("metal:0", volute("devices", plugins=sys.argv[2]))
        self.assertNotIn("metal", volute("devices"))

    def test_the_stand_in_is_not_installed(self):
        scripts = list(Path(sys.argv[3]).rglob("cmake_install.cmake"))
        self.assertTrue(scripts)
        self.assertEqual([script for script in scripts if "volute-metal" in script.read_text()], [])

    def test_training_follows_the_reference(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        write_first_pictures(folder, 32)

        def train(device):
            options = ["--data", folder, "--out", folder / device, "--device", device, "--size", 12, "--batch", 16]
            output = volute("train", *options, "--epochs", 3, "--seed", 1, plugins=sys.argv[2])
            with open(folder / device / "metrics.csv") as file:
                return output, [float(row["train_loss"]) for row in csv.DictReader(file)]

        output, losses = train("metal")
        print(output)
        self.assertIn(" 0 leaked, 0 refusals", output)
        # A seed asks for sums in a fixed order, which the device's scatter does not give.
        self.assertLessEqual(set(re.findall(r"(\w+): metal:0 cannot", output)), {"scatter_add"})
        self.assertLess(losses[-1], losses[0])
        for loss, expected in zip(losses, train("reference")[1], strict=True):
            self.assertAlmostEqual(loss, expected, delta=1e-3)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
