import pytest
from django.core.management import CommandError

from compass.assistant.catalog import load_catalogs
from compass.assistant.models import Observations, Source
from tests.compass.assistant.conftest import make_ask_function
from tests.compass.assistant.datasets.conftest import VALID_CSV


def ask_database(*turns):
    return make_ask_function(load_catalogs())(*turns)


def test_import_dataset_reports_counts(import_file):
    report = import_file(VALID_CSV + "Total,,12,125000.5,\nSource: invented\n")
    assert report["districts"] == 3
    assert report["values"] == 5
    assert report["missing"] == 4
    assert report["rows_left"] == [5, 6]


def test_imported_metric_supports_lookup(import_file):
    import_file(VALID_CSV)
    assert "**$125,000.50**" in ask_database("What is the transport cost in elm hollow?").text


def test_imported_metric_supports_ranking(import_file):
    import_file(VALID_CSV)
    assert [row["value"] for row in ask_database("Rank districts by buses").rows] == [12, 0]


def test_imported_metric_count_excludes_blank_cell(import_file):
    import_file(VALID_CSV)
    assert ask_database("How many districts have electric buses?").figures["of"] == 2


def test_imported_symbols_map_to_coverage(import_file):
    import_file(VALID_CSV)
    assert [ask_database(f"transport cost in {name}").rows[0]["coverage"] for name in ("Birchmoor", "Oakfen")] == [
        "not addressed",
        "not applicable",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VALID_CSV.replace("Buses", "Vans"), 'the column "Buses" is missing'),
        (VALID_CSV.replace("IRN", "Code"), 'the column "IRN" is missing'),
        (VALID_CSV.replace(",*,", ",lots,"), 'row 4, column "Buses": "lots" is not a number'),
        (VALID_CSV.replace(",12,", ",NaN,"), 'row 2, column "Buses": "NaN" is not a number'),
        (VALID_CSV.replace("125000.5", "125.000"), "could be thousands or a fraction"),
        (VALID_CSV.replace("No", "Maybe"), 'row 3, column "Electric?": "Maybe" is not Yes or No'),
        (VALID_CSV.replace("004303", "4301"), "row 4: the id 004301 is already on row 2"),
        (VALID_CSV.replace("004303", "4.3E+3"), 'row 4, column "IRN": "4.3E+3" is not an id'),
        (VALID_CSV.replace("Oakfen 3", ""), "the name is empty"),
        (VALID_CSV.replace("125000.5", "125,000"), "row 2 has 6 cells"),
        (VALID_CSV[:-8], "row 4 has 2 cells"),
        (VALID_CSV.replace("Electric?", "Electric?,Buses"), 'two columns are named "Buses"'),
        (VALID_CSV.splitlines()[0], "no districts"),
        ("", 'the column "District" is missing'),
        (VALID_CSV.encode("cp1252"), "line 2 is not UTF-8"),
        (b"PK\x03\x04 cut short", "not readable as a workbook"),
    ],
)
def test_import_dataset_rejects_invalid_file_atomically(import_file, text, message):
    import_file(VALID_CSV)
    rows_before = list(Source.objects.values()), list(Observations.objects.values())
    with pytest.raises(CommandError) as error:
        import_file(text, "bad.csv")
    assert message in str(error.value)
    assert "bad.csv" in str(error.value)
    assert error.value.returncode == 2
    assert (list(Source.objects.values()), list(Observations.objects.values())) == rows_before


@pytest.mark.parametrize(("year", "message"), [(None, "add --year"), ("2025-27", "is not a year")])
def test_import_dataset_requires_valid_year(import_file, year, message):
    with pytest.raises(CommandError, match=message):
        import_file(VALID_CSV, year=year)


def test_import_dataset_reapproves_existing_source(import_file):
    assert import_file(VALID_CSV)["new"]
    Source.objects.update(approved=False)
    assert not import_file(VALID_CSV)["new"]
    assert Source.objects.get().approved


def test_source_admin_deletes_source(import_file, admin_client):
    import_file(VALID_CSV)
    url = f"/admin/assistant/source/{Source.objects.get().pk}/delete/"
    assert "Observations" not in admin_client.get(url).text
    admin_client.post(url, {"post": "yes"})
    assert not Source.objects.exists()


def test_import_dataset_replaces_source_of_same_year_only(import_file):
    import_file(VALID_CSV, "last.csv", "2024-25")
    import_file(VALID_CSV)
    assert import_file(VALID_CSV.replace(",12,", ",13,").rpartition("004303")[0], "corrected.csv")["replaced"] == [
        "buses.csv"
    ]
    assert [row["value"] for row in ask_database("How has the Elm Hollow fleet changed?").rows] == [12, 13]
    assert ask_database("Oakfen buses").rows[0]["coverage"] == "not reviewed"


def test_imported_name_is_escaped_in_page_and_csv(import_file, admin_client):
    import_file(VALID_CSV.replace("Birchmoor 2", "=Birch|moor *2* <b>[9]"))
    page = admin_client.post("/admin/ask/", {"message": "Rank districts by buses"}, follow=True).text
    assert "<td>=Birch|moor *2* &lt;b&gt;[9]</td>" in page
    link = page.partition('.csv">Download')[0].rpartition('"')[2] + ".csv"
    assert b"'=Birch|moor" in b"".join(admin_client.get(link).streaming_content)
