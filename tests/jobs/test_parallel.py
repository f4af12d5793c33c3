"""Jobs under Open MPI, with all processes on this machine."""

import os
import signal
import subprocess

import numpy as np
from harness import CHECKPOINT, PATIENCE, JobTest, metrics
from safetensors.numpy import load_file

RANKS = os.environ["VOLUTE_RANKS"]


def mpirun(count, *words):
    options = "--allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca btl self,sm".split()
    return [os.environ["VOLUTE_MPIRUN"], *options, "-n", count, *words]


class Parallel(JobTest):
    def start_endless_job(self):
        """Gives mpirun, and one of its processes."""
        job = self.start(mpirun(2, *self.train(epochs=100_000)))
        self.assertTrue(self.wait_for(job, self.out, CHECKPOINT))
        table = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid="], text=True)
        return job, max(int(pid) for pid, parent in map(str.split, table.splitlines()) if int(parent) == job.pid)

    def test_the_library_matches_one_process(self):
        for count in (2, 4):
            self.assertEqual(self.execute(mpirun(count, RANKS, "match")).count("matches"), count)

    def test_the_command_matches_one_process(self):
        # 33 pictures make batches of 18 and 15. Rounding can flip a ReLU, which moves gradients by a percent, so the
        # pictures are small and the weights all but stay where they are.
        options = {"model": "resnet18", "size": 8, "batch": 18, "epochs": 1, "rate": 1e-9, "sync_batch_norm": True}
        self.execute(self.train(**options))
        alone = load_file(self.out / CHECKPOINT)
        for count in (2, 4):
            out = self.folder / str(count)
            output = self.execute(mpirun(count, *self.train(out=out, **options)))
            self.assertEqual(output.count("test accuracy"), 1)
            for name, value in metrics(out)[0].items():
                self.assertAlmostEqual(value, metrics(self.out)[0][name], delta=1e-4, msg=name)
            for name, values in load_file(out / CHECKPOINT).items():
                if "running" in name:
                    np.testing.assert_allclose(values, alone[name], atol=1e-4, err_msg=name)
                elif "exp_avg" in name:  # The means of the gradients, and of their squares.
                    self.assertLess(np.linalg.norm(values - alone[name]) / np.linalg.norm(alone[name]), 0.02, name)

    def test_a_job_resumes_with_another_number_of_processes(self):
        # 33 pictures leave a last batch of 3, which a new job of one process takes and a new job of two leaves out.
        # This model's last maps have one pixel, so batch norm would refuse the process that got one picture.
        options = {"model": "resnet18", "size": 8, "batch": 10}
        for first, second in ((1, 2), (2, 1)):
            out = self.folder / str(first)
            self.execute(mpirun(first, *self.train(out=out, epochs=1, **options)))
            self.execute(mpirun(second, *self.train(out=out, epochs=2, resume=True, **options)))
            self.assertEqual(len(metrics(out)), 2)

    def test_a_process_that_returns_early_ends_the_job(self):
        self.assertIn("process 1 has left the job", self.execute(mpirun(3, RANKS, "leave"), 1))

    def test_a_killed_process_ends_the_job(self):
        job, rank = self.start_endless_job()
        os.kill(rank, signal.SIGKILL)
        self.assertNotEqual(job.wait(PATIENCE), 0)

    def assert_saved(self, job):
        output = job.communicate(timeout=PATIENCE)[0]
        step = load_file(self.out / CHECKPOINT)["loader/position"].item()
        self.assertIn(f"saved after step {step};", output)
        return step

    def test_sigusr1_to_mpirun_saves(self):
        job, _ = self.start_endless_job()
        job.send_signal(signal.SIGUSR1)
        self.assert_saved(job)

    def test_a_signal_to_one_process_saves_and_the_job_resumes(self):
        job, rank = self.start_endless_job()
        os.kill(rank, signal.SIGTERM)
        step = self.assert_saved(job)
        epochs = len(metrics(self.out)) + 2
        self.assertIn(f"resuming after step {step}\n", self.execute(mpirun(2, *self.train(epochs=epochs, resume=True))))
        self.assertEqual(len(metrics(self.out)), epochs)
