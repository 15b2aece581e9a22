"""Define the mapping schema: how to parse a publisher's table, and the vocabulary that refers to its metrics."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from conversations.exceptions import InvalidInputError, add_error_context

BUILTIN_MAPPINGS_DIRECTORY = Path(__file__).parent / "mappings"
VOCABULARIES_DIRECTORY = Path(__file__).parent / "vocabularies"
YES, NO, UNLIMITED = "Yes", "No", "Unlimited"

StringList = Annotated[list[str], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]
MappingKey = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]*$", max_length=100)]
SymbolMeaning = Literal["not_addressed", "not_applicable", "unlimited", "yes", "no"]


class Unit(StrEnum):
    DOLLARS = "dollars"
    COUNT = "count"
    PERCENT = "percent"
    YES_NO = "yes_no"
    TEXT = "text"
    BAND = "band"
    MONTH = "month"


class MappingSchema(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Category(MappingSchema):
    """One value of a text or band metric."""

    synonyms: StringList = []
    pattern: re.Pattern[str] | None = Field(None, description="Cells that match become this value.")
    low: float = 0
    high: float | None = None
    unusual: bool = Field(False, description="Rows of this type are labelled wherever they are shown.")


class Metric(MappingSchema):
    key: str = ""
    label: str
    column: StringList
    unit: Unit
    noun: str = Field("", description="What a count or a band counts.")
    synonyms: StringList = []
    tags: StringList = []
    values: dict[str, Category] = {}
    symbols: dict[str, SymbolMeaning] = {}
    caveats: StringList = []
    plausible: tuple[float, float] | None = None
    role: Literal["size", "type"] | None = None
    only_yes: bool = Field(False, description="The column holds Yes or nothing, so a blank is not a recorded No.")
    adds_up: bool = False
    optional: bool = False

    @property
    def is_numeric(self) -> bool:
        return self.unit in (Unit.DOLLARS, Unit.COUNT, Unit.PERCENT)


class IdSpec(MappingSchema):
    scheme: MappingKey
    columns: dict[str, Annotated[int, Field(ge=0, le=40)]] = Field(min_length=1, description="Heading and width.")


class DatasetMapping(MappingSchema):
    name: MappingKey
    title: str = Field(max_length=200)
    publisher: str = Field(max_length=200)
    url: str = Field("", pattern=r"^(https?://\S+)?$")
    invented: bool = False
    id: IdSpec
    name_column: StringList
    state: str = ""
    state_column: StringList = []
    year_from: Literal["columns", "file_name", "title", "option"] = "option"
    calendar_years: bool = False
    skip_rows: StringList = []
    symbols: dict[str, SymbolMeaning] = {}
    caveats: dict[str, str] = {}
    facets: dict[str, dict[str, StringList]] = {}
    aliases: dict[str, StringList] = {}
    metrics: dict[MappingKey, Metric] = Field(min_length=1)

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        if not (self.state or self.state_column):
            raise ValueError("give state or state_column")
        tags = {tag for facet in self.facets.values() for tag in facet}
        for key, metric in self.metrics.items():
            metric.key = key
            if undeclared_names := [*(set(metric.tags) - tags), *(set(metric.caveats) - set(self.caveats))]:
                raise ValueError(f"metrics.{key} names a tag or caveat that is not declared: {undeclared_names[0]}")
            if metric.unit == Unit.BAND and not metric.values:
                raise ValueError(f"metrics.{key} is a band, and needs values with low and high")
            if self.year_from == "columns" and not all("{year}" in heading for heading in metric.column):
                raise ValueError(f"metrics.{key}.column needs {{year}}, since year_from is columns")
        return self


def load_mapping(name_or_file: str) -> DatasetMapping:
    builtin_paths = {path.stem: path for path in sorted(BUILTIN_MAPPINGS_DIRECTORY.glob("*.yaml"))}
    path = builtin_paths.get(name_or_file) or Path(name_or_file)
    if not path.is_file():
        raise InvalidInputError(
            f"{name_or_file} is neither a mapping file nor a shipped mapping ({', '.join(builtin_paths)})"
        )
    with add_error_context(path.name):
        document = read_yaml(path)
        if isinstance(name := document.get("facets"), str):
            document["facets"] = read_yaml(VOCABULARIES_DIRECTORY / f"{Path(name).name}.yaml")
        return DatasetMapping.model_validate(document)


def read_yaml(path: Path) -> dict[str, Any]:
    # BaseLoader keeps every scalar a string. Other loaders would convert the symbol NULL, the word No and the id 0100.
    try:
        document = yaml.load(path.read_bytes(), getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    except OSError as error:
        raise InvalidInputError(f"{path.name} cannot be read: {error.strerror}") from None
    except yaml.YAMLError as error:
        raise InvalidInputError(f"not valid YAML: {error}") from None
    if not isinstance(document, dict):
        raise InvalidInputError("a mapping file holds keys and values")
    return document
