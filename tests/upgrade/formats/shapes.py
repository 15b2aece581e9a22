"""The JSON shape of each class that is stored, exported or hashed without a `RecordLayout`."""

import json

from pydantic import BaseModel

from compass.assistant.datasets.mapping import DatasetMapping
from compass.assistant.plan import Plan
from conversations.schemas import Turn
from conversations.selectors import WholeTrace
from evaluation.batches.schemas import BatchSpec
from evaluation.casefiles.importer import ExportedConversation
from evaluation.casefiles.selectors import CaseFile
from evaluation.checks.registry import CHECK_REGISTRY, CheckOptions
from evaluation.criteria.schemas import CriterionView
from evaluation.judging.guard import GuardCheckReport
from evaluation.runs.comparison import RunResults
from evaluation.runs.reports import RunReport

# Documents that users already hold are validated by these classes.
INPUT_CLASSES: dict[str, type[BaseModel]] = {
    "turn": Turn,
    "export as read": ExportedConversation,
    "run JSON as read": RunResults,
    "batch and criteria": BatchSpec,
    "check placement": CheckOptions,
    "guard step": GuardCheckReport,
    "dataset mapping": DatasetMapping,
}
OUTPUT_CLASSES: dict[str, type[BaseModel]] = {
    "export case file": CaseFile,
    "export trace": WholeTrace,
    "export criterion": CriterionView,
    "run JSON": RunReport,
    "assistant plan": Plan,
}


def list_shapes():
    """Return the sorted facts of each shape, by its name."""
    schemas = {name: model.model_json_schema() for name, model in INPUT_CLASSES.items()}
    schemas |= {name: model.model_json_schema(mode="serialization") for name, model in OUTPUT_CLASSES.items()}
    schemas |= {f"check {name}": kind.settings_adapter.json_schema() for name, kind in CHECK_REGISTRY.items()}
    return {
        name: sorted(set(_iter_facts(schema, schema.get("$defs", {}), "$", ()))) for name, schema in schemas.items()
    }


def _iter_facts(schema, definitions, path, ancestors):
    """Yield each key, default and enum value as text. Class names and descriptions are omitted."""
    if not isinstance(schema, dict):
        return
    if "default" in schema:
        yield f"{path} default {json.dumps(schema['default'], sort_keys=True)}"
    for value in schema.get("enum", [schema["const"]] if "const" in schema else []):
        yield f"{path} allows {json.dumps(value)}"
    if (reference := schema.get("$ref")) and reference not in ancestors:
        yield from _iter_facts(definitions[reference.split("/")[-1]], definitions, path, (*ancestors, reference))
    for key, child in schema.get("properties", {}).items():
        if "default" not in child:
            yield f"{path}.{key} {'required' if key in schema.get('required', ()) else 'optional'}"
        yield from _iter_facts(child, definitions, f"{path}.{key}", ancestors)
    children = [schema.get("items"), schema.get("additionalProperties"), *schema.get("patternProperties", {}).values()]
    for child in children:
        yield from _iter_facts(child, definitions, f"{path}[]", ancestors)
    for child in schema.get("anyOf", []):
        yield from _iter_facts(child, definitions, path, ancestors)
