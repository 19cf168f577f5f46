"""What the tests on a real GPU share."""

from contextlib import contextmanager

import pytest
import torch

from tests.kit.commands import TINY

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
ON_GPU = TINY | {"device": "cuda"}


@contextmanager
def forbid_waiting():
    """Makes every operation that waits for the GPU an error."""
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")
