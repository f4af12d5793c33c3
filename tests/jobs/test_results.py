"""What `volute train` writes, and what `volute predict` makes of it."""

import base64
import io
import os
import re
import shutil
from html.parser import HTMLParser

import numpy as np
import torch
import torchvision
from harness import VOLUTE, JobTest, metrics, write_pictures
from PIL import Image
from safetensors.torch import load_file, save_file
from torchvision import transforms


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.sources = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text)


def guesses(output):
    """The chance, number and name of each class that was printed."""
    return [(float(a) / 100, int(b), c) for a, b, c in re.findall(r"^ +([\d.]+)% +(\d+)  (.*)$", output, re.M)]


class Results(JobTest):
    def predict(self, *words, status=0):
        weights = self.out / "model.safetensors"
        return self.execute([VOLUTE, "predict", "--device", "cpu", "--weights", weights, *words], status)

    def test_a_job_learns_and_predict_knows_its_classes(self):
        output = self.execute(self.train(epochs=8))
        self.assertNotRegex(output, "[\r\33]")
        self.assertEqual([row["epoch"] for row in metrics(self.out)], list(range(1, 9)))
        self.assertEqual(metrics(self.out)[-1]["test_accuracy"], 1)
        red, blue, missing = self.data / "red/0.png", self.data / "blue/0.png", self.data / "missing.png"
        output = self.predict("--top", 1, red, missing, blue, status=1)
        self.assertEqual([name for *_, name in guesses(output)], ["red", "blue"])
        self.assertIn(f"{missing}: No such file", output)

        labels = self.folder / "labels.txt"
        labels.write_bytes("\ufeffblau\r\ngrün\r\nrot\r\n\r\n".encode())
        self.assertEqual(guesses(self.predict("--labels", labels, blue))[0][2], "blau")
        for text, complaint in [("a\nb\n", "there are 2 names"), ("a\n\nb\nc\n", "line 2 is blank")]:
            labels.write_text(text)
            self.assertIn(complaint, self.predict("--labels", labels, blue, status=1))

    def test_pytorch_agrees_with_a_model_that_was_tuned_from_its_weights(self):
        torch.manual_seed(0)
        start = torchvision.models.resnet18().state_dict()
        save_file(start, self.folder / "start.safetensors")
        self.execute(self.train(model=None, weights=self.folder / "start.safetensors", size=56, epochs=1))
        output = self.predict("--model", "resnet50", self.data / "red/0.png", status=1)
        self.assertIn("holds the weights of resnet18, not of resnet50", output)
        tuned = load_file(self.out / "model.safetensors")
        self.assertTrue(0 < (tuned["conv1.weight"] - start["conv1.weight"]).abs().max() < 0.005)

        model = torchvision.models.resnet18(num_classes=3).eval()
        model.load_state_dict(tuned)
        steps = [transforms.Resize(64), transforms.CenterCrop(56), transforms.ToTensor()]
        prepare = transforms.Compose([*steps, transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])])
        paths = sorted(self.data.glob("*/[13].png"))
        with torch.no_grad():
            expected = model(torch.stack([prepare(Image.open(path)) for path in paths])).softmax(1)
        self.assertLess(expected.max(1).values.min(), 0.99)
        printed = guesses(self.predict(*paths))
        self.assertEqual([label for _, label, _ in printed], expected.argsort(1, True).flatten().tolist())
        chances = [chance for chance, *_ in printed]
        np.testing.assert_allclose(chances, expected.sort(1, True).values.flatten(), rtol=0, atol=1e-4)

    def test_the_fine_tuning_example_runs_and_resumes(self):
        weights = self.folder / "start.safetensors"
        save_file(torchvision.models.resnet18().state_dict(), weights)
        write_pictures(self.folder / "few", count=2)
        example = [os.environ["VOLUTE_FINE_TUNE"], self.folder / "few", self.out, weights]
        self.assertRegex(self.execute([*example, 1]), r"\Aepoch 1: .*\n\Z")
        self.assertRegex(self.execute([*example, 2]), r"\Aepoch 2: .*\n\Z")
        torchvision.models.resnet18(num_classes=3).load_state_dict(load_file(self.out / "model.safetensors"))

    def test_names_stay_text_in_the_report(self):
        classes = ["<script>alert(1)<\\script>", "\"'><iframe src=x>", "=1+1 &amp; 猫 {}"]
        name = "<video src=x onerror=alert(1)>{}.png"
        data = self.folder / "odd"
        write_pictures(data / "train", classes, name=name)
        write_pictures(data / "val", classes[::-1], count=2, name=name)
        self.execute(self.train(data=data, epochs=8))
        page = Page((self.out / "report.html").read_text(encoding="utf-8"))
        self.assertFalse(page.tags & {"script", "iframe", "video", "link"})
        self.assertLessEqual({*classes, name.format(0), "4 of 6 test pictures were wrong."}, set(page.texts))
        self.assertEqual(len(page.sources), 4)
        for source in page.sources:
            Image.open(io.BytesIO(base64.b64decode(source.removeprefix("data:image/png;base64,")))).load()

    def test_bad_data_is_named(self):
        broken = self.data / "red/5.png"
        broken.write_bytes(broken.read_bytes()[:-200])
        self.assertIn(str(broken), self.execute(self.train(out=None), 1))
        shutil.rmtree(self.data / "red")
        shutil.rmtree(self.data / "blue")
        self.assertIn("only one class", self.execute(self.train(), 1))
        self.assertIn("a subfolder of JPEG or PNG", self.execute(self.train(data=self.data / "green"), 1))

    def test_the_default_data_is_learnt_in_part_in_one_epoch(self):
        output = self.execute(self.train(data=None, model=None, size=None, batch=None, epochs=1))
        self.assertIn("10000 pictures in 10 classes", output)
        self.assertGreater(metrics(self.out)[0]["test_accuracy"], 0.8)
        self.assertIn("Ankle boot", (self.out / "report.html").read_text())
