"""Read what the words around a number, or its JSON key, say that it is."""

import re
from enum import Enum, auto
from functools import lru_cache

LABEL_LENGTH = 40


class Label(Enum):
    NONE = auto()
    PHONE = auto()  # "phone: …"
    CONTACT = auto()  # "call …", or a key such as `from`, which often holds a phone number.
    CARD = auto()
    SSN = auto()
    QUANTITY = auto()  # An amount, a count or a reference number.
    OTHER_KEY = auto()  # A JSON number under a key that says none of these.


# Whole words, and then strings that may be part of a word.
_WORDS = {
    Label.PHONE: (
        "phone|phones|telephone|tel|mobile|cell|cellphone|landline|fax|whatsapp|msisdn|phonenumber|tlf|movil|celular"
        "|wa\\.me|(?:call|text|ring|reach) me (?:at|on)|ll[aá]mame al"
        "|(?:my|mi|meu|mio|mon|meine) (?:number|n[uú]m[eé]ro|nummer)",
        "t[eé]l[eé]fon|téléphone|tél|móvil|телефон|тел\\.|τηλέφων|电话|電話|手机|手機|携帯|전화|휴대폰|هاتف|جوال|تلفن"
        "|טלפון|फ़?ोन|मोबाइल|โทร|điện thoại",
    ),
    Label.CONTACT: ("call|ring|dial|text|reach|contact|sms|caller|callback|your number", "联系|致电|звон"),
    Label.CARD: ("card|cc|pan|visa|mastercard|amex|tarjeta|carte|karte", "карт|卡|カード|카드"),
    Label.SSN: ("ssn|social security|social", "社会安全"),
    Label.QUANTITY: (
        "total|subtotal|sum|amount|price|costs?|fee|balance|revenue|budget|salary|count|quantity|qty|size|bytes|tokens"
        "|population|timestamp|epoch|duration|order|invoice|tracking|sku|isbn|upc|ean|serial|ticket|booking"
        "|confirmation|reference|transaction|imei|product|item|variant|version|iban"
        "|betrag|summe|importe|pedido|montant|commande",
        "сумм|итого|заказ|金额|总计|总额|合计|合計|金額|订单|注文|금액|주문|人口",
    ),
}
_LABEL_WORD = re.compile(
    "|".join(
        f"(?P<{label.name}>{fragments}|(?<![a-z])(?:{words})(?![a-z]))" for label, (words, fragments) in _WORDS.items()
    )
)
# What may stand between a label and its number: up to three short words, within one clause.
_FILLER = re.compile(r"[^\W\d]{0,8}[^\w,;!?\n]*+(?:[^\W\d]{1,8}+[^\w,;.!?\n]*+){0,3}")
_DIRECT_FILLER = re.compile(r"[^\W\da-z]{0,4}[a-z]?(?:[^\w,;]|number|no|nr|id|is|was|of|es|ist|est)*")
_CONTACT_KEY = re.compile(r"(?:^| )(?:from|to|number|recipient|sender|ani|dnis|home|work|user|customer|wa id)$")
# Any ID key labels a reference number, unless it may name a person or a thread, as messaging services do by phone.
_ID_KEY = re.compile(r"\w ids?$")
_PERSON_KEY = re.compile(
    r"user|customer|client|member|patient|person|lead|guest|account|subscriber|sender|recipient|from|\bto\b|\bwa\b"
    r"|external|login|chat|session|thread|conversation|channel|peer|participant|author|owner|payment|tax|national"
    r"|distinct|unique|remote|visitor|employee|driver|buyer|payer|device"
)
_PREPOSITION = re.compile(r"(?: number)? (?:for|on|of) [a-z ]*")
_THROUGH_LAST_NUMBER = re.compile(r"\A.*\d(?![\w]*\\?\"\s*:)", re.DOTALL)
_JSON_KEY = re.compile(r'"([^"\\]+)\\?"\s*:\s*(\\?")?$')
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z]{2})(?=[A-Z])|_")
_CURRENCY_BEFORE = re.compile(r"(?:[$€£¥₹₩₽]|\b(?:USD|EUR|GBP|JPY|INR|CNY|Rp|Rs)\.?) ?$")
_UNIT_AFTER = re.compile(
    r" ?(?:[$€£¥₹₩₽%元円원]|(?:USD|EUR|GBP|JPY|INR|CNY|dollars|euros|yen|won|rupees"
    r"|bytes|ms|ns|seconds|tokens|characters|rows|units|users|views)\b)"
)


@lru_cache(maxsize=1024)
def classify_key(key: str, *, is_number: bool) -> Label:
    """Return the label that the JSON `key` gives its value. `is_number` is true if the value is not a string."""
    words = _CAMEL_CASE_BOUNDARY.sub(" ", key[-LABEL_LENGTH:]).lower()
    if matches := list(_LABEL_WORD.finditer(words)):
        label = Label[str(matches[-1].lastgroup)]
        # `phone_id` and `mobile_visits` are not phone numbers in every shape.
        is_last_word = _DIRECT_FILLER.fullmatch(words, matches[-1].end()) and not words.endswith(" id")
        return label if is_last_word or label is Label.QUANTITY else Label.NONE
    if _CONTACT_KEY.search(words):
        return Label.CONTACT
    if _ID_KEY.search(words) and not _PERSON_KEY.search(words):
        return Label.QUANTITY
    return Label.OTHER_KEY if is_number else Label.NONE


def find_label(text: str, start: int, end: int, key_label: Label) -> Label:
    """Return the label of `text[start:end]`. `key_label` applies if the number is the whole text."""
    if not start and end == len(text):
        return key_label
    before = text[max(0, start - LABEL_LENGTH) : start]
    if _UNIT_AFTER.match(text, end):
        return Label.QUANTITY
    # A label never reaches past another number. What remains repeats in a table, and is cached.
    return _classify_preceding_text(_THROUGH_LAST_NUMBER.sub("", before), key_label)


@lru_cache(maxsize=1024)
def _classify_preceding_text(before: str, key_label: Label) -> Label:
    if _CURRENCY_BEFORE.search(before):
        return Label.QUANTITY
    if key := _JSON_KEY.search(before):
        return classify_key(key[1], is_number=not key[2])
    before = _CAMEL_CASE_BOUNDARY.sub(" ", before).lower()
    matches = list(_LABEL_WORD.finditer(before))
    if not matches or not _FILLER.fullmatch(before, matches[-1].end()):
        return Label.NONE if key_label in (Label.QUANTITY, Label.OTHER_KEY) else key_label
    label = Label[str(matches[-1].lastgroup)]
    if label is Label.PHONE and not _DIRECT_FILLER.fullmatch(before, matches[-1].end()):
        return Label.CONTACT
    # "Charge the total to 4242424242424242" gives no total.
    if label is Label.QUANTITY and not _DIRECT_FILLER.fullmatch(before, matches[-1].end()):
        return Label.NONE
    # "The card for this order is 4242424242424242" gives no order.
    if label is Label.QUANTITY and len(matches) > 1:
        head = matches[-2]
        if head.lastgroup in ("PHONE", "CARD") and _PREPOSITION.fullmatch(before, head.end(), matches[-1].start()):
            return Label.CARD if head.lastgroup == "CARD" else Label.CONTACT
    return label
