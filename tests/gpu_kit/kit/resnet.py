"""ResNet-50 and its training step. The host may have no torchvision."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

CLASSES = 1000


def _convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            _convolution(inputs, width, 1),
            nn.ReLU(inplace=True),
            _convolution(width, width, 3, stride),
            nn.ReLU(inplace=True),
            _convolution(width, 4 * width, 1),
        )
        is_first = inputs != 4 * width
        self.shortcut = _convolution(inputs, 4 * width, 1, stride) if is_first else nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        return (self.residual(features) + self.shortcut(features)).relu_()


def resnet50(stem: int) -> nn.Module:
    """The real one has 64 channels in its stem."""
    layers = [_convolution(3, stem, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    inputs = stem
    for stage, blocks in enumerate((3, 4, 6, 3)):
        width = stem << stage
        for block in range(blocks):
            layers.append(Bottleneck(inputs, width, 2 if stage > 0 and block == 0 else 1))
            inputs = 4 * width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, CLASSES))


def training_step(device: str, stem: int) -> Callable[[Tensor, Tensor], None]:
    """Channels last, and on a GPU in mixed precision. It never waits for the GPU."""
    model = resnet50(stem).to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)
    on_gpu = device == "cuda"
    dtype = (
        torch.float16 if on_gpu and torch.cuda.get_device_capability()[0] < 8 else torch.bfloat16
    )

    def step(images: Tensor, labels: Tensor) -> None:
        with torch.autocast(device, dtype, enabled=on_gpu):
            scores = model(images.contiguous(memory_format=torch.channels_last))
            loss = nn.functional.cross_entropy(scores, labels % CLASSES)
        optimizer.zero_grad(set_to_none=True)
        loss.backward()
        optimizer.step()

    return step
