import pytest

from tfutils.errors import DataError
from tfutils.llvm.corpus.measures import parse_measurement


@pytest.mark.parametrize(
    ("text", "value"),
    [("12\n", 12), ("f 1\r\n\nint g(int)\t2.5\n", {"f": 1, "int g(int)": 2.5}), ('{"f": 3}', {"f": 3})],
)
def test_measurements(text, value):
    assert parse_measurement(text) == value


@pytest.mark.parametrize(
    "text",
    ["", "nan", "-1", "inf", "1e35", "1\n2", "1,5", "f 1\nf 2", "12 34", "{}", '{"f": true}', '{"f": 1e999}'],
)
def test_doubtful_measurements_are_refused(text):
    with pytest.raises(DataError):
        parse_measurement(text)
