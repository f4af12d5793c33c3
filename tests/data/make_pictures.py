"""Writes pictures as people have them into a folder, each with what Pillow and torchvision read from it."""

import struct
import sys
import zlib
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

folder = Path(sys.argv[1])
noise = np.random.default_rng(0)
ORIENTATION = 0x112


def scene(width, height):
    coarse = Image.fromarray(noise.integers(0, 256, (9, 12, 3), dtype=np.uint8))
    smooth = np.array(coarse.resize((width, height), Image.Resampling.BICUBIC))
    return Image.fromarray((smooth + noise.integers(-9, 10, smooth.shape)).clip(0, 255).astype(np.uint8))


def central(picture):
    """Resize(32) and CenterCrop(28), which torchvision leaves to these calls."""
    width, height = (int(32 * side / min(picture.size)) for side in picture.size)
    left, top = round((width - 28) / 2), round((height - 28) / 2)
    return picture.resize((width, height), Image.Resampling.BILINEAR).crop((left, top, left + 28, top + 28))


class Interlaced:
    """An interlaced 16-bit RGB PNG, which Pillow reads but cannot write."""

    PASSES = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]

    def __init__(self, picture):
        self.pixels = (np.array(picture, np.uint16) * 257).astype(">u2")

    def save(self, path):
        rows = [b"\0" + row.tobytes() for y, x, down, across in self.PASSES for row in self.pixels[y::down, x::across]]
        header = struct.pack(">2I5B", *self.pixels.shape[1::-1], 16, 2, 0, 0, 1)
        chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(b"".join(rows)), b"IEND"]
        framed = [(len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) for chunk in chunks]
        path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


def write(name, picture, seen=None, **options):
    path = folder / "good" / name
    picture.save(path, **options)
    seen = (seen or ImageOps.exif_transpose(Image.open(path))).convert("RGB")
    views = {"rgb": seen, "grey": seen.convert("L"), "central": central(seen)}
    arrays = {key: np.atleast_3d(view).transpose(2, 0, 1).copy() for key, view in views.items()}
    np.savez(folder / "expected" / f"{name}.npz", **arrays)


for part in ("good", "expected", "broken"):
    (folder / part).mkdir(parents=True)
base = scene(101, 67)
translucent = base.copy()
translucent.putalpha(scene(101, 67).convert("L"))
deep = noise.integers(0, 65536, (67, 101), dtype=np.uint16)

write("plain.jpg", base)
write("full-colour.jpg", base, subsampling=0, quality=98)
write("progressive.jpeg", base, progressive=True)
write("restarts.jpg", base, restart_marker_rows=1)
write("grey.jpg", base.convert("L"))
write("cmyk.jpg", base.convert("CMYK"))
write("large.jpg", scene(640, 427))
write("UPPER CASE.JPG", base)
write("größe 猫.png", base)
write("really-a-png.jpg", base, format="PNG")
write("grey.png", base.convert("L"))
write("one-bit.png", base.convert("1"))
write("rgba.png", translucent)
write("grey-alpha.png", translucent.convert("LA"))
write("palette.png", base.quantize(200))
write("palette-transparent.png", base.quantize(16), transparency=3)
write("sixteen-bit.png", Image.fromarray(deep), seen=Image.fromarray((deep / 257).round().astype(np.uint8)))
write("interlaced.png", Interlaced(base))
write("tiny.png", scene(3, 2))
for orientation in range(1, 9):
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    write(f"exif-{orientation}.jpg", base, exif=exif)
    write(f"exif-{orientation}.png", base, exif=exif)

jpeg = (folder / "good/large.jpg").read_bytes()
png = (folder / "good/rgba.png").read_bytes()
(folder / "good/trailer.jpg").write_bytes(jpeg + b"what a phone appends")
(folder / "expected/trailer.jpg.npz").write_bytes((folder / "expected/large.jpg.npz").read_bytes())
broken = {
    "empty.jpg": b"",
    "page.jpg": b"<html>404</html>",
    "header.jpg": jpeg[:100],
    "cut.jpg": jpeg[: len(jpeg) * 19 // 20],
    "cut-progressive.jpg": (folder / "good/progressive.jpeg").read_bytes()[:-400],
    "cut.png": png[: len(png) // 2],
    "scrambled.png": png[:200] + bytes(50) + png[250:],
}
for name, contents in broken.items():
    (folder / "broken" / name).write_bytes(contents)
