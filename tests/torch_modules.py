"""A function as a PyTorch module. Importing this skips the importer where PyTorch is missing."""

import pytest

nn = pytest.importorskip("torch").nn


class Calling(nn.Module):
    def __init__(self, fn):
        super().__init__()
        self.fn = fn

    def forward(self, x):
        return self.fn(x)
