"""Skipping a text by its fingerprint never changes a lookup. All texts are invented."""

import random
import re

import pytest

from rationale.evidence import index
from rationale.grounding.receipt import receipt_for
from rationale.values import dates, durations, identifiers, words
from rationale.values.fingerprint import build_fingerprint, build_key_filter
from rationale.values.parser import parse_values
from tests.factories import build_evidence_turn, collect_all_evidence

# `#` is a random digit. Together, the templates cover every parser and every key derivation.
TEMPLATE_LINES = r"""
$#|$###|$#,###.##|#.###,## €|# ###|#'###|.##|#.####|#.#####k|$#.#M|# million|## cents|1##p|#.#%|USD##
[###,###]|## seats|# to # days|#-# weeks|##h|q#h|x##d|#.# s|## kg|# years|##°C|## degrees F|#h ##m|PT#H##M
P#D|"duration_minutes": ##|"waitHours": #|"length_s": ##|"open_time": ####|"closes": #|0##5|1000-1#50
202#-0#-1#|202#-0#-2#T1#:3#:00Z|1#/0#/2#|0#.0#.202#|on #/1#|#/202#|202#-0#|2024-25|1999/00|FY2#|202#0#1#
17########|202#年#月1#日|#時半|1# tháng #|"year": 202#, "month": #, "day": 1#|May 1#|1# de marzo de 202#
March twenty-first|the third of May|June 202#|1# января|the 1#|1#th|Monday to Friday|tomorrow|aujourd'hui
noon|#:3# PM|1#h3#|#.15 pm|at #|12 am|24:00|quarter to one|half past two|at twelve|seven|twenty-two
two hundred|three thousand dollars|a dozen|half an hour|a week|one_way|four five six seven|veintidós
zweiundvierzig|ann#@mail.example|ann dot lee at mail dot com|https://www.shop.example/a-##/00##?b=#
+44 (0)20 7### ####|(415) 555-####|612 ### ###|ending in ####|last 4### miles|#### #### #### ####|v#.#.##
OR-####|AB#C#D|ord_##_x#|#####-##|CS ###|00###|ab#f#ab#f#ab#f#ab#f#ab#f#|QWXZAB|##################|٣٤#|৩৪
at 0000#|the 0001#|1#:3#Zseven|1#:3#:00.###zdozen|１２#|\u0034#|\n###
\$#{,}###|#\,###|# \times ##|##\%|# T-shirts|AB###-based|(0##)#######|0#.##.##.##.##|0## / ###|ticket\tqwxzab
"""
TEMPLATES = re.split(r"[|\n]", TEMPLATE_LINES.strip())
SEPARATORS = (" ", ", ", ". ", " and ", "\n", "-", ": ", "/", "")


def generate_value(generator):
    return "".join(str(generator.randrange(10)) if char == "#" else char for char in generator.choice(TEMPLATES))


def generate_text(generator, values):
    return "".join(value + generator.choice(SEPARATORS) for value in values)


def generate_turns(generator):
    values = [generate_value(generator) for _ in range(40)]

    def sample_text():
        return generate_text(generator, [*generator.sample(values, 2), generate_value(generator)])

    return [
        build_evidence_turn(
            sample_text(), user=sample_text(), result=sample_text(), tool_input=sample_text(), number=number
        )
        for number in range(12)
    ]


@pytest.mark.parametrize("seed", range(4))
def test_build_key_filter_accepts_every_parsed_key(seed):
    generator = random.Random(seed)
    for _ in range(1_500):
        text = generate_text(generator, [generate_value(generator) for _ in range(generator.randint(1, 3))])
        if fingerprint := build_fingerprint(text):
            keys = {key for value in parse_values(text) for key in value.all_keys}
            assert [key for key in keys if not build_key_filter(key)(fingerprint)] == [], text


def test_parse_values_is_the_same_without_hints(monkeypatch):
    generator = random.Random(0)
    texts = [generate_text(generator, [generate_value(generator) for _ in range(2)]) for _ in range(1_500)]
    expected = list(map(parse_values, texts))
    for module in (dates, durations, identifiers):
        for name in [name for name in vars(module) if name.endswith("_HINT")]:
            monkeypatch.setattr(module, name, re.compile(""))
    monkeypatch.setattr(words, "_has_plain_words", lambda text: False)
    assert list(map(parse_values, texts)) == expected


@pytest.mark.parametrize("seed", range(10))
def test_receipt_for_is_the_same_when_every_text_is_parsed(seed, monkeypatch):
    turns = generate_turns(random.Random(seed))
    lazy_receipts = [receipt_for(evidence) for evidence in collect_all_evidence(*turns)]
    monkeypatch.setattr(index, "build_fingerprint", lambda text: None)
    monkeypatch.setattr(index, "get_parsed_text", index._ParsedText)  # The cached texts keep their fingerprints.
    assert any(lazy_receipts)
    assert [receipt_for(evidence) for evidence in collect_all_evidence(*turns)] == lazy_receipts


@pytest.mark.parametrize("occurrence_count", [1, 12, 13, 23, 24, 25, 60])
def test_find_hits_returns_first_and_last_occurrences_without_duplicates(occurrence_count):
    turns = [
        build_evidence_turn("Done.", result="$75, $75, $75", number=number) for number in range(occurrence_count // 3)
    ]
    evidence = collect_all_evidence(
        *turns, build_evidence_turn("Done.", result="$75, " * (occurrence_count % 3), number=99)
    )[-1]
    occurrences = [
        hit.span
        for source in evidence.list_latest_sources(999)[::-1]
        for hit in evidence.index.list_source_hits(source)
    ]
    expected = occurrences[:12] + occurrences[12:][-12:]
    assert [hit.span for hit in evidence.find_hits(("number", 75))] == expected


def test_receipt_for_parses_only_results_that_may_contain_value(monkeypatch):
    monkeypatch.setattr(index, "get_parsed_text", index._ParsedText)
    turns = [build_evidence_turn("Done.", result={"price": 4_000 + number}, number=number) for number in range(100)]
    evidence = collect_all_evidence(*turns, build_evidence_turn("It was $4,017.", number=100))[-1]
    parsed_texts = []
    monkeypatch.setattr(index, "parse_values", lambda text: parsed_texts.append(text) or parse_values(text))
    assert [line.status for line in receipt_for(evidence)] == ["found"]
    assert [text for text in parsed_texts if "price" in text] == ['{"price": 4017}']
