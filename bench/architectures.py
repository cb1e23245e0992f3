"""Networks that torchvision lacks, in PyTorch, for the benchmark to export."""

import torch
from torch import Tensor, nn


def convolve(inputs: int, outputs: int, size: int = 1, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.SiLU())


class CrossStage(nn.Module):
    """Half of the channels go through bottlenecks, and every result on the way is concatenated."""

    def __init__(self, inputs: int, outputs: int, depth: int = 1, adds: bool = False) -> None:
        super().__init__()
        half = outputs // 2
        self.first = convolve(inputs, outputs)
        self.bottlenecks = nn.ModuleList(
            nn.Sequential(convolve(half, half, 3), convolve(half, half, 3)) for _ in range(depth)
        )
        self.last = convolve((2 + depth) * half, outputs)
        self.half_width, self.adds = half, adds

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.first(x).split([self.half_width] * 2, 1))
        for bottleneck in self.bottlenecks:
            parts.append(bottleneck(parts[-1]) + parts[-1] if self.adds else bottleneck(parts[-1]))
        return self.last(torch.cat(parts, 1))


class PoolingPyramid(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.last = convolve(channels, channels // 2), convolve(channels * 2, channels)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.first(x)]
        for _ in range(3):
            parts.append(nn.functional.max_pool2d(parts[-1], 5, 1, 2))
        return self.last(torch.cat(parts, 1))


class Detector(nn.Module):
    """Of the size and plan of YOLOv8n: a backbone, a feature pyramid, and three heads."""

    BINS, CLASSES = 16, 80

    def __init__(self) -> None:
        super().__init__()

        def stage(inputs: int, outputs: int, depth: int) -> nn.Module:
            return nn.Sequential(
                convolve(inputs, outputs, 3, 2), CrossStage(outputs, outputs, depth, True)
            )

        def head(inputs: int, outputs: int) -> nn.Module:
            layers = convolve(inputs, outputs, 3), convolve(outputs, outputs, 3)
            return nn.Sequential(*layers, nn.Conv2d(outputs, outputs, 1))

        self.fine = nn.Sequential(convolve(3, 16, 3, 2), stage(16, 32, 1), stage(32, 64, 2))
        self.middle = stage(64, 128, 2)
        self.coarse = nn.Sequential(stage(128, 256, 1), PoolingPyramid(256))
        self.rising = nn.ModuleList([CrossStage(384, 128), CrossStage(192, 64)])
        self.shrinking = nn.ModuleList([convolve(64, 64, 3, 2), convolve(128, 128, 3, 2)])
        self.falling = nn.ModuleList([CrossStage(192, 128), CrossStage(384, 256)])
        self.boxes = nn.ModuleList(head(width, 4 * self.BINS) for width in (64, 128, 256))
        self.classes = nn.ModuleList(head(width, self.CLASSES) for width in (64, 128, 256))
        self.expectation = nn.Conv2d(self.BINS, 1, 1, bias=False)
        self.expectation.weight.data = torch.linspace(0, 1, self.BINS).view(1, -1, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        def double(level: Tensor) -> Tensor:
            return nn.functional.interpolate(level, scale_factor=2.0)

        fine = self.fine(x)
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        middle = self.rising[0](torch.cat([double(coarse), middle], 1))
        fine = self.rising[1](torch.cat([double(middle), fine], 1))
        middle = self.falling[0](torch.cat([self.shrinking[0](fine), middle], 1))
        coarse = self.falling[1](torch.cat([self.shrinking[1](middle), coarse], 1))
        levels = [
            torch.cat([boxes(level), classes(level)], 1).flatten(2)
            for level, boxes, classes in zip(
                (fine, middle, coarse), self.boxes, self.classes, strict=True
            )
        ]
        bins, scores = torch.cat(levels, 2).split([4 * self.BINS, self.CLASSES], 1)
        sides = self.expectation(bins.view(len(x), 4, self.BINS, -1).transpose(1, 2).softmax(1))
        return torch.cat([sides.view(len(x), 4, -1), scores.sigmoid()], 1)


class VolumeUNet(nn.Module):
    """A 3-D U-Net as medical imaging has it, with instance norms and transposed convolutions."""

    def __init__(self, widths: tuple[int, ...] = (16, 32, 64, 128)) -> None:
        super().__init__()

        def pair(inputs: int, outputs: int) -> nn.Module:
            layers: list[nn.Module] = []
            for width in (inputs, outputs):
                layers += [nn.Conv3d(width, outputs, 3, padding=1)]
                layers += [nn.InstanceNorm3d(outputs, affine=True), nn.LeakyReLU()]
            return nn.Sequential(*layers)

        self.encoders = nn.ModuleList(map(pair, (1, *widths[:-1]), widths))
        self.growers = nn.ModuleList(nn.ConvTranspose3d(2 * w, w, 2, 2) for w in widths[:-1])
        self.decoders = nn.ModuleList(pair(2 * width, width) for width in widths[:-1])
        self.classes = nn.Conv3d(widths[0], 3, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = [self.encoders[0](x)]
        for encoder in list(self.encoders)[1:]:
            skips.append(encoder(nn.functional.max_pool3d(skips[-1], 2)))
        x = skips.pop()
        for grower, decoder in reversed(list(zip(self.growers, self.decoders, strict=True))):
            x = decoder(torch.cat([grower(x), skips.pop()], 1))
        return self.classes(x)


class Encoder(nn.Module):
    """One of the transformers package's models, as a function from its input to features."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> Tensor:
        return self.model(x).last_hidden_state
