import pytest

from compass.assistant.catalog import ApprovedSource, Catalog, Catalogs, _build_catalogs
from compass.assistant.datasets.importer import import_dataset
from compass.assistant.datasets.mapping import load_mapping
from compass.assistant.datasets.parser import parse_dataset
from compass.assistant.pipeline import answer_question
from tests.compass.assistant.golden import SAMPLE_DIRECTORY

SAMPLE_MAPPING = str(SAMPLE_DIRECTORY / "mapping.yaml")
SAMPLE_FILES = sorted(SAMPLE_DIRECTORY.glob("*.csv"))


def load_approved_source(path, mapping_name):
    mapping = load_mapping(mapping_name)
    dataset = parse_dataset(path.read_bytes(), path.name, mapping)
    columns = {(column.metric, column.year): column for column in dataset.columns}
    headings = {key: column.heading for key, column in columns.items()}
    return ApprovedSource(
        path.name, mapping, dataset.listing, headings, lambda metric, year: columns[metric, year].cells
    )


class Answer:
    def __init__(self, response):
        self.text, self.artifacts = response["reply"], response["artifacts"]
        self.steps = {step["name"]: step for step in response["trace"]["steps"]}
        self.rows = self.artifacts[0]["rows"] if self.artifacts else []
        self.plan, self.resolved, self.guard = (self.steps[name]["output"] for name in ("plan", "resolve", "guard"))
        self.figures = self.steps.get("execute", {}).get("output", {})
        self.outcome = self.figures.get("outcome") or self.resolved["outcome"]


def make_ask_function(catalogs):
    """Return `ask(*turns)`, which sends each turn in order and returns the last `Answer`."""

    def ask(*turns):
        messages = []
        for turn in turns:
            messages.append({"role": "user", "content": turn})
            response = answer_question(messages, catalogs)
            messages.append({"role": "assistant", "content": response["reply"]})
        return Answer(response)

    return ask


@pytest.fixture(scope="session")
def sample_catalog():
    return Catalog([load_approved_source(path, SAMPLE_MAPPING) for path in SAMPLE_FILES])


@pytest.fixture(scope="session")
def ask_sample(sample_catalog):
    return make_ask_function(Catalogs(Catalog([]), sample_catalog))


@pytest.fixture(scope="session")
def illinois_sources(shared_data):
    paths = sorted(shared_data.glob("illinois-teacher-salaries/*.xlsx"))
    return [load_approved_source(path, "illinois-teacher-salaries") for path in paths]


@pytest.fixture(scope="session")
def ask_illinois(illinois_sources):
    return make_ask_function(Catalogs(Catalog(illinois_sources), Catalog([])))


@pytest.fixture(scope="session")
def all_catalogs(shared_data, illinois_sources, sample_catalog):
    national_sources = [
        load_approved_source(path, "nces-elsi") for path in sorted(shared_data.glob("nces-elsi-districts/*.csv"))
    ]
    census_source = load_approved_source(shared_data / "census-saipe-districts/ussd17.xls", "census-saipe")
    return Catalogs(Catalog([*illinois_sources, *national_sources, census_source]), sample_catalog)


@pytest.fixture(scope="session")
def ask_all_sources(all_catalogs):
    return make_ask_function(all_catalogs)


@pytest.fixture(autouse=True)
def _clear_catalog_cache():
    """Clear the cache, which is keyed by source id, because a rolled-back database reuses ids."""
    _build_catalogs.cache_clear()


@pytest.fixture
def sample_sources(db):
    mapping = load_mapping(SAMPLE_MAPPING)
    return [import_dataset(path, mapping).source for path in SAMPLE_FILES]
