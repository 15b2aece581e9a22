from rationale.findings.records import get_result_view, list_data_sources
from tests.factories import build_reply_evidence

PRODUCT = {
    "name": "Desk Lamp",
    "product_id": "P-100",
    "variants": {
        "7001": {"item_id": "7001", "options": {"colour": "red"}, "available": True},
        "7002": {"item_id": "7002", "options": {"colour": "blue"}, "available": False},
    },
}


def build_view(result):
    [source] = list_data_sources(build_reply_evidence("Hello.", result=result))
    return get_result_view(source)


def test_result_view_treats_an_object_keyed_by_id_as_a_list():
    [variants] = build_view(PRODUCT).lists
    assert [record.identifier for record in variants.records] == ["7001", "7002"]


def test_record_attributes_include_nested_objects():
    [record] = build_view(PRODUCT).records_by_identifier["7002"]
    assert {field.key: field.value for field in record.attributes}["colour"] == "blue"


def test_record_availability_cites_key_and_value():
    [record] = build_view(PRODUCT).records_by_identifier["7002"]
    is_available, field = record.availability
    assert (is_available, field.span.text) == (False, '"available": false')


def test_record_identifier_prefers_own_id_to_foreign_key():
    view = build_view({"items": [{"product_id": "P-1", "item_id": "I-9"}]})
    assert view.lists[0].records[0].identifier == "I-9"


def test_result_view_reads_python_literals():
    [record] = build_view("{'id': 'A1', 'paid': False, 'note': None}").records
    assert [(field.boolean, field.is_null) for field in record.fields[1:]] == [(False, False), (None, True)]
