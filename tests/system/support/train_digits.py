"""An ordinary PyTorch script. digits.py runs it as it is, and with one import changed."""

import torch
from torch import nn
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2


def train(root, seed, epochs):
    """Gives the accuracy on the test images."""
    torch.manual_seed(seed)
    augment = [
        v2.RandomResizedCrop(12, scale=(0.7, 1)),
        v2.RandomAffine(10),
        v2.ColorJitter(0.3, 0.3),
    ]
    finish = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.3], [0.3])]
    train_set = ImageFolder(root / "train", v2.Compose([*augment, *finish, v2.RandomErasing(0.1)]))
    test_set = ImageFolder(root / "test", v2.Compose([v2.Resize(13), v2.CenterCrop(12), *finish]))
    mix = v2.MixUp(alpha=0.2, num_classes=10)

    def collate(samples):
        return mix(*torch.utils.data.default_collate(samples))

    loader = DataLoader(train_set, batch_size=32, shuffle=True, collate_fn=collate)
    model = nn.Sequential(nn.Flatten(), nn.Linear(3 * 12 * 12, 64), nn.ReLU(), nn.Linear(64, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.03, momentum=0.9)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs * len(loader))
    for _ in range(epochs):
        for images, labels in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
            schedule.step()

    batches = DataLoader(test_set, batch_size=128)
    right = sum((model(images).argmax(1) == labels).sum() for images, labels in batches)
    return int(right) / len(test_set)
