import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vclcli import UsageError
from vclcli.support.reporting import format_time_range
from vclcli.support.times import parse_time_range


@pytest.mark.parametrize(
    "text", ["1:20-1:26", "80-86", " 1:20 - 1:26 ", "0:01:20-0:01:26", "1:20,0\u20131:26,0", (80, 86.0)]
)
def test_a_range_may_be_written_in_several_ways(text):
    assert parse_time_range(text) == (80, 86)


@pytest.mark.parametrize(
    "text", ["", "80", "80-", "-86", "86-80", "80-80", "a-b", "1-2-3", "nan-inf", (-1, 2), (1,), 5]
)
def test_a_wrong_range_is_refused_by_its_flag(text):
    with pytest.raises(UsageError, match=r"^--at "):
        parse_time_range(text)


@settings(derandomize=True, max_examples=50)
@given(st.integers(0, 10**6), st.integers(1, 10**5))
def test_a_printed_range_can_be_typed_back(start_tenths, tenths):
    start, end = start_tenths / 10, (start_tenths + tenths) / 10
    assert parse_time_range(format_time_range(start, end)) == pytest.approx((start, end))
