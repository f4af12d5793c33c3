"""Writes files with NumPy and PyTorch, and checks those that Volute has written: peer_files.py FOLDER."""

import gzip
import sys
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import save_file

# files.cpp expects these values of every dtype, with bool as `value != 0`.
COUNTING = np.arange(24).reshape(2, 3, 4)
TORCH_TYPES = ["float32", "bfloat16", "float16", "float64", "int64", "int32", "uint8", "bool"]


def write(folder):
    arrays = {}
    for code in ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1"]:
        arrays[f"{code} little"] = COUNTING.astype("<" + code)
        arrays[f"{code} big"] = COUNTING.astype(">" + code)
        arrays[f"{code} fortran"] = np.asfortranarray(COUNTING.astype(">" + code))
    for name, array in arrays.items():
        np.save(folder / name, array)
    for version in (2, 3):
        with open(folder / f"version {version}.npy", "wb") as file:
            np.lib.format.write_array(file, arrays["f4 little"], (version, 0))
    odd = {"scalar": np.array(-2.5, "f4"), "empty": np.zeros((3, 0, 2), "f4")}
    np.savez(folder / "stored.npz", **arrays, **odd)
    np.savez_compressed(folder / "compressed.npz", **arrays, **odd)
    np.savez_compressed(folder / "zeros.npz", zeros=np.zeros(1 << 24, "u1"))
    np.savez(folder / "nothing.npz")
    np.save(folder / "objects.npy", np.array([{}], object))
    np.save(folder / "complex.npy", np.zeros(2, "c8"))
    np.save(folder / "records.npy", np.zeros(2, [("a", "f4")]))
    np.save(folder / "too large.npy", np.array([2**63], "u8"))

    tensors = {name: torch.tensor(COUNTING).to(getattr(torch, name)) for name in [*TORCH_TYPES, "int8", "int16"]}
    tensors |= {name: torch.tensor(array) for name, array in odd.items()}
    save_file(tensors, folder / "torch.safetensors", {"format": "pt", "näme": 'a "b"\n'})
    save_file({}, folder / "nothing.safetensors")
    save_file({"w": torch.zeros(2).to(torch.float8_e4m3fn)}, folder / "float8.safetensors")
    torch.save(tensors, folder / "zip.pt")
    torch.save(tensors, folder / "legacy.pt", _use_new_zipfile_serialization=False)

    idx = bytes([0, 0, 0x0D, 3]) + np.array(COUNTING.shape, ">u4").tobytes() + arrays["f4 big"].tobytes()
    (folder / "plain.idx").write_bytes(idx)
    (folder / "idx.gz").write_bytes(gzip.compress(idx))


def check(folder):
    expected = torch.tensor(COUNTING).permute(2, 0, 1)
    with safe_open(folder / "volute.safetensors", "pt") as file:
        assert file.metadata() == {"note": "naïve"}
        for key, name in enumerate(TORCH_TYPES):
            torch.testing.assert_close(file.get_tensor(str(key)), expected.to(getattr(torch, name)), rtol=0, atol=0)
    with np.load(folder / "volute.npz") as archive:
        for key, name in enumerate(TORCH_TYPES):
            if name != "bfloat16":
                np.testing.assert_array_equal(archive[str(key)], expected.numpy().astype(name), strict=True)
    np.testing.assert_array_equal(np.load(folder / "volute.npy"), np.array(-2.5, "f4"), strict=True)


write(Path(sys.argv[1]))
check(Path(sys.argv[1]))
