"""Volute's models in PyTorch, with the same state_dict keys. The classifiers are torchvision's own."""

import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional

SLOPE = 0.1


class UNet(nn.Module):
    def __init__(self, dimensions: int, width: int = 32, depth: int = 4) -> None:
        super().__init__()
        conv, norm, up, pool = (
            getattr(nn, f"{kind}{dimensions}d") for kind in ("Conv", "BatchNorm", "ConvTranspose", "MaxPool")
        )

        def double_conv(source: int, target: int) -> nn.Module:
            first, second = (conv(n, target, 3, padding=1, bias=False) for n in (source, target))
            return nn.Sequential(first, norm(target), nn.ReLU(), second, norm(target), nn.ReLU())

        widths = [width << level for level in range(depth + 1)]
        self.down = nn.ModuleList(map(double_conv, [3, *widths], widths))
        self.up = nn.ModuleList(up(n, n // 2, 2, 2) for n in widths[:0:-1])
        self.merge = nn.ModuleList(double_conv(n, n // 2) for n in widths[:0:-1])
        self.head = conv(width, 2, 1)
        self.pool = pool(2)

    def forward(self, x: Tensor) -> Tensor:
        levels = [self.down[0](x)]
        for block in self.down[1:]:
            levels.append(block(self.pool(levels[-1])))
        y = levels.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            y, skip = up(y), levels.pop()
            if y.shape != skip.shape:
                y = functional.pad(
                    y, [n for axis in range(-1, 1 - y.dim(), -1) for n in (0, skip.size(axis) - y.size(axis))]
                )
            y = merge(torch.cat([skip, y], 1))
        return self.head(y)


class Residual(nn.Module):
    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv1d(width, width, 3, padding=dilation, dilation=dilation)
        self.conv2 = nn.Conv1d(width, width, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv2(functional.leaky_relu(self.conv1(functional.leaky_relu(x, SLOPE)), SLOPE)) + x


class Vocoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        stages = [(128, 8), (64, 8), (32, 4)]
        self.conv_pre = nn.Conv1d(80, 256, 7, padding=3)
        self.ups = nn.ModuleList(nn.ConvTranspose1d(2 * n, n, 2 * factor, factor, factor // 2) for n, factor in stages)
        self.blocks = nn.ModuleList(nn.Sequential(*(Residual(n, d) for d in (1, 3, 9))) for n, _ in stages)
        self.conv_post = nn.Conv1d(32, 1, 7, padding=3)

    def forward(self, x: Tensor) -> Tensor:
        y = self.conv_pre(x)
        for up, block in zip(self.ups, self.blocks, strict=True):
            y = block(up(functional.leaky_relu(y, SLOPE)))
        return torch.tanh(self.conv_post(functional.leaky_relu(y, SLOPE)))


class VocoderDiscriminator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        strided = [nn.Conv1d(a, b, 41, 4, 20, groups=b // 16) for a, b in [(16, 64), (64, 256), (256, 512)]]
        self.convs = nn.ModuleList([nn.Conv1d(1, 16, 15, padding=7), *strided, nn.Conv1d(512, 512, 5, padding=2)])
        self.conv_post = nn.Conv1d(512, 1, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        for conv in self.convs:
            x = functional.leaky_relu(conv(x), SLOPE)
        return self.conv_post(x)


def create(name: str) -> nn.Module:
    match name:
        case "mlp":
            return nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
        case "unet2d" | "unet3d":
            return UNet(int(name[4]))
        case "vocoder":
            return Vocoder()
        case "vocoder_discriminator":
            return VocoderDiscriminator()
    return torchvision.models.get_model(name)
