import copy

import pytest
import torch
from torch import nn

from shadowgraph.models.engine.rewrites import speed_up


class UsesOneLayerTwice(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(1024, 1024)

    def forward(self, x):
        return self.layer(self.layer(x.flatten(1)).tanh())


@pytest.mark.parametrize(
    ("build", "shape"),
    [
        (lambda: nn.Sequential(nn.Conv2d(64, 64, 3), nn.ReLU(inplace=True)), (5, 64, 32, 32)),
        (lambda: nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(inplace=True), nn.MaxPool2d(2)), (2, 3, 9, 9)),
        (lambda: nn.Sequential(nn.Conv2d(64, 70, 3, padding=1), nn.Tanh()), (30, 64, 9, 14)),
        (
            lambda: nn.Sequential(nn.Conv2d(64, 64, 3, padding="same", bias=False), nn.ReLU(True)),
            (1, 64, 8, 8),
        ),
        (lambda: nn.Sequential(nn.Flatten(), nn.Linear(1024, 1024), nn.ReLU(inplace=True)), (3, 4, 16, 16)),
        (UsesOneLayerTwice, (3, 4, 16, 16)),
    ],
    ids=["valid", "pooled", "padded and ragged", "no bias", "large dense", "dense used twice"],
)
def test_a_rewritten_model_has_the_same_outputs_and_gradients(build, shape):
    torch.manual_seed(0)
    plain = build().to(memory_format=torch.channels_last)
    fast = copy.deepcopy(plain)
    speed_up(fast, torch.device("cpu"), torch.float32)
    assert any("forward" in vars(module) for module in fast.modules())
    assert repr(fast) == repr(plain)
    assert list(fast.state_dict()) == list(plain.state_dict())

    for _ in range(2):  # The second step reuses the first one's memory.
        x = torch.randn(shape).contiguous(memory_format=torch.channels_last).requires_grad_()
        results = []
        for model in (plain, fast):
            model.zero_grad()
            x.grad = None
            y = model(x)
            y.square().sum().backward()
            results.append([y.detach(), x.grad, *(weight.grad for weight in model.parameters())])
        for expected, actual in zip(*results, strict=True):
            assert (actual - expected).norm() < 1e-4 * expected.norm()
