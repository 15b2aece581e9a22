import pytest

from compass.assistant.datasets.parser import parse_dataset
from tests.compass.assistant.datasets.conftest import VALID_CSV


@pytest.mark.parametrize(
    "variant",
    [
        "\ufeff" + VALID_CSV.replace("\n", "\r\n"),
        VALID_CSV.replace(",", ";").replace("125000.5", "125.000,50"),
        VALID_CSV.replace(",", "\t").replace("125000.5", "1.250005E+05").replace("Yes", "Ｙｅｓ"),
        VALID_CSV.replace("125000.5", '"$125,000.50"').replace(",0,0,", ",0,$0.00,").replace("Yes", "YES"),
        "Fleet report\n\n" + VALID_CSV.replace("\n", "\n,,,,\n"),
        VALID_CSV.replace("IRN,District,Buses", " irn ,DISTRICT,buses")
        .replace("004301", "4301")
        .replace("00430A", '="430a"'),
        "\n".join(",".join(["x", *reversed(line.split(","))]) for line in VALID_CSV.splitlines()),
    ],
)
def test_parse_dataset_accepts_format_variants(mapping, variant):
    def parse_content(text):
        dataset = parse_dataset(text.encode(), "buses.csv", mapping, "2025-26")
        cells = [[cell[0] if isinstance(cell, list) else cell for cell in column.cells] for column in dataset.columns]
        return [record[1:] for record in dataset.listing], cells

    assert parse_content(variant) == parse_content(VALID_CSV)
