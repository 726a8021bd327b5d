"""Decimal text against Python's own, which rounds correctly in both directions."""

import decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfutils import Episode
from tfutils.logging.formats.sequence_example.codec.encoder import Encoder
from tfutils.logging.formats.sequence_example.text_parser import TextParser
from tfutils.logging.formats.sequence_example.text_printer import TextPrinter


def printed(values):
    text = TextPrinter().print(Encoder(for_text=True).encode(Episode({"x": values[None]})))
    return str(text, "ascii").partition("[")[2].partition("]")[0].split(", ")


def parsed(words):
    text = f"context {{ feature {{ value {{ float_list {{ value: [{','.join(words)}] }} }} }} }}"
    return TextParser().parse(memoryview(text.encode())).doubles.tolist()


def samples(dtype, count=20_000):
    info, random = np.finfo(dtype), np.random.default_rng(1)
    twos = np.ldexp(dtype(1), np.arange(info.minexp - info.nmant, info.maxexp))
    tens = np.array([f"1e{power}" for power in range(-37, 39)], dtype)
    edges = np.concatenate([twos, tens])
    values = np.concatenate(
        [
            np.frombuffer(random.bytes(count * info.bits // 8), dtype),
            edges,
            np.nextafter(edges, dtype(0)),
            np.nextafter(edges, info.max),
            (random.integers(0, 10**8, count // 4) / 8).astype(dtype),  # many lie halfway at seven digits
            [info.max],
        ]
    )
    return values[np.isfinite(values)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_float_is_printfs_with_the_fewest_digits_from_seven_up(dtype):
    values = samples(dtype)
    for value, text in zip(values.tolist(), printed(values), strict=True):
        with np.errstate(over="ignore"):
            forms = (f"{value:.{places}e}" for places in range(6, 17))
            assert text == next(form for form in forms if dtype(float(form)) == value)


def test_integers_print_as_python_prints_them():
    tens = [sign * (10**power + step) for power in range(19) for step in (-1, 0) for sign in (1, -1)]
    values = [*tens, 2**63 - 1, -(2**63)]
    assert printed(np.array(values)) == list(map(str, values))


def test_printed_doubles_and_the_midpoints_between_them_are_read_as_python_reads_them():
    values = np.abs(samples(np.float64, 2000)[:-1])
    words = [f"{value:.{index % 25}e}" for index, value in enumerate(values.tolist())]
    with decimal.localcontext(decimal.Context(prec=1200)):
        for low in values[::5].tolist():
            middle = (decimal.Decimal(low) + decimal.Decimal(np.nextafter(low, np.inf))) / 2
            words += [str(middle), str(middle.next_plus()), str(middle.next_minus())]
    assert parsed(words) == list(map(float, words))


@given(st.lists(st.from_regex(r"-?(0|[1-9][0-9]{0,25})?\.[0-9]{1,25}([eE][-+]?[0-9]{1,3})?", fullmatch=True)))
def test_any_decimal_is_read_as_python_reads_it(words):
    words += ["1e99999999999999999999", "1e-99999999999999999999", "9007199254740993", "1" + "0" * 400]
    assert parsed(words) == list(map(float, words))


def test_zeros_on_either_side_of_any_number_of_digits():
    words = [
        f"0.{'0' * leading}{'98765432109876543210987'[:count]}{'0' * trailing}"
        for leading in range(23)
        for count in range(23)
        for trailing in (1, 8, 20)
    ]
    assert parsed(words) == list(map(float, words))
