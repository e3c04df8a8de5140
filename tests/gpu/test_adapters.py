"""feedd.torch, feedd.timm and Python steps on a real GPU, against the same loaders on the CPU."""

import pytest

import feedd
from feedd import transforms

torch = pytest.importorskip("torch")

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch sees no GPU"),
    pytest.mark.usefixtures("own_daemon"),
]


def test_timms_prefetcher_delivers_on_the_gpu(images):
    timm_data = pytest.importorskip("timm.data")

    def batches(device):
        torch.manual_seed(0)
        dataset = timm_data.ImageDataset(str(images), input_key=".ppm")
        return list(feedd.timm.create_loader(dataset, 64, 16, True, device=torch.device(device)))

    for ours, expected in zip(batches("cuda"), batches("cpu"), strict=True):
        assert all(part.is_cuda for part in ours)
        torch.testing.assert_close(ours, expected, check_device=False)


def test_python_steps_come_before_the_copy(images):
    steps = [transforms.CenterCrop(32), transforms.ToTensor(), torch.neg]
    on_gpu, on_cpu = (
        feedd.Loader(images, batch_size=16, transform=steps, device=device).peek()
        for device in ("cuda", "cpu")
    )
    assert all(part.is_cuda for part in (*on_gpu, on_gpu.ids))
    assert torch.equal(on_gpu["image"].cpu(), on_cpu["image"])


def test_a_data_loader_pins(images):
    torchvision = pytest.importorskip("torchvision")
    for transform in (
        transforms.CenterCrop(32),
        torchvision.transforms.ToTensor(),
    ):  # native, and not
        dataset = torchvision.datasets.ImageFolder(images, transform)
        assert next(iter(feedd.torch.DataLoader(dataset, 16, pin_memory=True)))[0].is_pinned()
