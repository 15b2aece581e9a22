from hypothesis import given
from hypothesis import strategies as st

from compass.assistant.datasets.cells import build_cell_parser
from compass.assistant.datasets.mapping import load_mapping


@given(st.integers(1, 10**11))
def test_cell_parser_accepts_number_formats(cents):
    mapping = load_mapping("nces-elsi")
    parse_cell, amount = build_cell_parser(mapping.metrics["spending_per_pupil"], mapping), cents / 100
    european_text = f"{amount:,.2f}".translate(str.maketrans(",.", ".,"))
    assert {parse_cell(cell) for cell in (amount, f"{amount:.2f}", f"${amount:,.2f}", european_text)} == {amount}
