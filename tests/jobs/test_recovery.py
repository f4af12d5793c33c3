"""Jobs that are killed, stopped or run into trouble."""

import os
import random
import resource
import signal
import time

import numpy as np
from harness import CHECKPOINT, JobTest, metrics
from safetensors.numpy import load_file

KILL_TRIALS = int(os.environ.get("VOLUTE_KILL_TRIALS", "4"))
RESULTS = [CHECKPOINT, "metrics.csv", "model.safetensors", "report.html"]


class Recovery(JobTest):
    def assert_same_results(self, out, unbroken):
        self.assertEqual(sorted(os.listdir(out)), RESULTS)
        self.assertEqual(metrics(out), metrics(unbroken))
        for name in ("model.safetensors", "report.html"):
            self.assertTrue((out / name).read_bytes() == (unbroken / name).read_bytes(), f"{name} differs")

    def test_killed_jobs_resume_bit_for_bit(self):
        options = {"mixup": 0.2, "save_every": 0, "resume": True, "threads": 2}
        start = time.monotonic()
        self.execute(self.train(**options))
        duration = time.monotonic() - start
        chance = random.Random(0)
        killed = in_mid_save = 0
        for trial in range(KILL_TRIALS):
            out = self.folder / f"trial-{trial}"
            for at_save in (True, False):
                job = self.start(self.train(out=out, workers=chance.randrange(3), **options))
                time.sleep(chance.uniform(0, duration / 2))
                if at_save:
                    self.wait_for(job, out, "*.partial")
                job.kill()
                killed += job.wait() == -signal.SIGKILL
                in_mid_save += any(out.glob("*.partial"))
            self.execute(self.train(out=out, **options))
            self.assert_same_results(out, self.out)
        self.assertGreater(killed, 0)
        print(f"{KILL_TRIALS} trials matched; {in_mid_save} of their kills came in mid-save")

    def test_signals_save_first(self):
        self.execute(self.train(epochs=12))
        for number in (signal.SIGTERM, signal.SIGINT):
            out = self.folder / number.name
            job = self.start(self.train(out=out, epochs=12))
            self.assertIn("training small", job.stdout.readline())
            job.send_signal(number)
            output = self.finish(job, 128 + number)
            step = load_file(out / CHECKPOINT)["loader/position"].item()
            self.assertIn(f"saved after step {step};", output)
            self.assertIn(f"resuming after step {step}\n", self.execute(self.train(out=out, epochs=12, resume=True)))
            self.assert_same_results(out, self.out)

    def test_a_loss_that_is_not_finite_leaves_the_last_good_checkpoint(self):
        output = self.execute(self.train(rate=1e9, save_every=0), 1)
        self.assertRegex(output, "not finite by step .* last good checkpoint")
        saved = load_file(self.out / CHECKPOINT)
        self.assertGreater(saved["loader/position"].item(), 0)
        self.assertEqual([name for name, values in saved.items() if not np.isfinite(values).all()], [])
        self.assertFalse((self.out / "model.safetensors").exists())

    def test_a_failed_write_is_named_and_loses_no_checkpoint(self):
        self.execute(self.train(epochs=1))
        saved = (self.out / CHECKPOINT).read_bytes()
        room = (len(saved) // 2,) * 2
        output = self.execute(
            self.train(resume=True), 1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, room)
        )
        self.assertIn(f"{CHECKPOINT}: File too large", output)
        self.assertEqual(sorted(os.listdir(self.out)), RESULTS)
        self.assertTrue((self.out / CHECKPOINT).read_bytes() == saved)
        self.execute(self.train(resume=True))
        self.assertEqual(len(metrics(self.out)), 3)

    def test_an_earlier_job_is_never_written_over_or_mixed_up(self):
        self.execute(self.train(epochs=2))
        before = {name: (self.out / name).read_bytes() for name in RESULTS}
        self.assertIn("add --resume", self.execute(self.train(), 1))
        self.assertIn("it had --batch 8, not 4", self.execute(self.train(resume=True, batch=4), 1))
        self.assertIn("past --epochs 1", self.execute(self.train(resume=True, epochs=1), 1))
        (self.data / "red/0.png").rename(self.data / "red/new.png")
        self.assertIn("it had --data", self.execute(self.train(resume=True), 1))
        self.assertTrue(before == {name: (self.out / name).read_bytes() for name in RESULTS})

    def test_two_jobs_cannot_share_a_folder(self):
        first = self.start(self.train(epochs=100_000))
        self.assertTrue(self.wait_for(first, self.out, CHECKPOINT))
        self.assertIn("another job", self.execute(self.train(resume=True), 1))
