import json
from io import StringIO

import pytest
from django.core.management import call_command

from compass.assistant.datasets.mapping import load_mapping

MAPPING_YAML = """
name: buses
title: Bus fleets
publisher: An invented office
state: Ohio
id: {scheme: irn, columns: {IRN: 6}}
name_column: District
symbols: {"*": not_addressed, n/a: not_applicable}
metrics:
  buses: {label: number of buses, column: Buses, unit: count, synonyms: [bus, buses, fleet]}
  cost: {label: transport cost, column: Cost ($), unit: dollars, symbols: {0: not_addressed}}
  electric: {label: electric buses, column: Electric?, unit: yes_no}
"""


VALID_CSV = """IRN,District,Buses,Cost ($),Electric?
004301,Élm Hollow 1,12,125000.5,Yes
00430A,Birchmoor 2,0,0,No
004303,Oakfen 3,*,n/a,
"""


@pytest.fixture
def mapping(tmp_path):
    (tmp_path / "buses.yaml").write_text(MAPPING_YAML)
    return load_mapping(str(tmp_path / "buses.yaml"))


@pytest.fixture
def import_file(db, tmp_path, mapping):
    def import_file(text, name="buses.csv", year="2025-26"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        stdout = StringIO()
        call_command(
            "import_dataset", tmp_path / name, mapping=str(tmp_path / "buses.yaml"), year=year, json=True, stdout=stdout
        )
        return json.loads(stdout.getvalue())["sources"][0]

    return import_file
