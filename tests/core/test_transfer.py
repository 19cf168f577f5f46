import torch
from hypothesis import given
from hypothesis import strategies as st

from vclcli.core.transfer import _upload_together

DTYPES = st.sampled_from([torch.bool, torch.uint8, torch.float16, torch.float32, torch.int64])


@given(st.lists(st.tuples(DTYPES, st.lists(st.integers(0, 3), max_size=3)), min_size=1, max_size=5))
def test_tensors_that_travel_together_arrive_unchanged(kinds):
    generator = torch.Generator().manual_seed(0)
    tensors = [torch.randint(100, shape, generator=generator).to(dtype) for dtype, shape in kinds]
    tensors = [tensor.transpose(0, -1) for tensor in tensors]
    torch.testing.assert_close(_upload_together(tensors, torch.device("cpu")), tensors, atol=0, rtol=0)
