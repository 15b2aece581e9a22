import pytest

from compass.assistant.datasets.mapping import BUILTIN_MAPPINGS_DIRECTORY, load_mapping
from conversations.exceptions import InvalidInputError
from tests.compass.assistant.datasets.conftest import MAPPING_YAML
from tests.support.install import REPOSITORY_ROOT


@pytest.mark.parametrize(
    ("replacement", "message"),
    [
        (("unit: count", "unit: litres"), "metrics.buses.unit"),
        (("state: Ohio", ""), "give state"),
        (("metrics:", "metrics: ["), "not valid YAML"),
    ],
)
def test_load_mapping_reports_error_cause(tmp_path, replacement, message):
    (tmp_path / "faulty.yaml").write_text(MAPPING_YAML.replace(*replacement))
    with pytest.raises(InvalidInputError, match=message):
        load_mapping(str(tmp_path / "faulty.yaml"))


def test_docs_example_matches_builtin_mapping():
    assert (BUILTIN_MAPPINGS_DIRECTORY / "census-saipe.yaml").read_text() in (
        REPOSITORY_ROOT / "docs/datasets.md"
    ).read_text()
