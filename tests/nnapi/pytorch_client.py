"""PyTorch's own NNAPI exporter and loader on this library: `make test-nnapi-pytorch`."""

import torch
from torch import nn
from torch.backends._nnapi.prepare import convert_model_to_nnapi

# MobileNet v2: expansion, channels, repeats, first stride.
STAGES = [
    *((1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2)),
    *((6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)),
]


def conv(inputs, outputs, size=1, stride=1, groups=1, activate=True):
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu" if activate else "linear")
    return nn.Sequential(layer, nn.ReLU6()) if activate else layer


class Block(nn.Module):
    def __init__(self, inputs, outputs, expansion, stride):
        super().__init__()
        wide = inputs * expansion
        first = [conv(inputs, wide)] if expansion > 1 else []
        rest = conv(wide, wide, 3, stride, wide), conv(wide, outputs, activate=False)
        self.layers, self.adds = nn.Sequential(*first, *rest), stride == 1 and inputs == outputs

    def forward(self, x):
        return x + self.layers(x) if self.adds else self.layers(x)


def mobilenet_v2():
    """With seeded weights, and its batch norms folded."""
    layers, inputs = [conv(3, 32, 3, 2)], 32
    for expansion, outputs, repeats, stride in STAGES:
        for index in range(repeats):
            layers.append(Block(inputs, outputs, expansion, 1 if index else stride))
            inputs = outputs
    pooling = nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return nn.Sequential(*layers, conv(inputs, 1280), *pooling, nn.Linear(1280, 1000)).eval()


@torch.no_grad()
def main():
    torch.manual_seed(0)
    model, x = mobilenet_v2(), torch.randn(1, 3, 224, 224)
    converted = convert_model_to_nnapi(torch.jit.trace(model, x), x)
    expected = model(x)
    assert (converted(x) - expected).norm() < 1e-4 * expected.norm()
    print("MobileNet v2 gives PyTorch's own answer")


if __name__ == "__main__":
    main()
