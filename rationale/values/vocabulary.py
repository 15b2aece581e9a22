"""The words for dates, units, currencies and scales in the supported languages."""

import gettext
from collections.abc import Iterable
from decimal import Decimal
from functools import cache
from pathlib import Path

import django.conf

CALENDAR_LANGUAGES = "ar bg ca cs da de el es fi fr he hi hu id it nb nl pl pt ro ru sk sv tr uk"
_MONTHS = "January February March April May June July August September October November December"
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"


def build_word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _invert_word_groups(groups: dict[str, str]) -> dict[str, str]:
    return {word: name for name, words in groups.items() for word in words.split()}


def _map_words_to_numbers(words: str, numbers: Iterable[int]) -> dict[str, int]:
    """Map each space-separated group in `words` to the next of `numbers`. A "/" separates a group's synonyms."""
    return {word: number for group, number in zip(words.split(), numbers, strict=False) for word in group.split("/")}


@cache
def _load_calendar_names() -> list[dict[str, int]]:
    """Return the month numbers and the weekday numbers by name, from Django's translation catalogs."""
    tables: list[dict[str, int]] = [{}, {}]
    for language in CALENDAR_LANGUAGES.split():
        with (Path(django.conf.__file__).parent / f"locale/{language}/LC_MESSAGES/django.mo").open("rb") as file:
            translations = gettext.GNUTranslations(file)
        for table, names, first_number in zip(tables, (_MONTHS, _WEEKDAYS), (1, 0), strict=True):
            for number, name in enumerate(names.split(), first_number):
                for translation in (name, translations.gettext(name), translations.pgettext("alt. month", name)):
                    table[translation.lower()] = number
    return tables


@cache
def load_month_names() -> dict[str, int]:
    abbreviations = (
        "jan/ene/janv feb/févr/fev mar/mrt/mär/mrz apr/abr/avr may jun/giu jul/juil/lug aug sep/sept oct/okt/ott nov "
        "dec/dic/déc/dez"
    )
    return _load_calendar_names()[0] | _map_words_to_numbers(abbreviations, range(1, 13))


@cache
def load_weekday_names() -> dict[str, int]:
    names = _load_calendar_names()[1]
    plurals = {f"{name}s": number for name, number in names.items()}
    return (
        plurals
        | names
        | _map_words_to_numbers("mon tue/tues wed/miercoles thu/thur/thurs fri sat/sabado sun", range(7))
    )


RELATIVE_DAYS = _map_words_to_numbers(
    "yesterday/ayer/gestern/ontem/ieri/gisteren today/tonight/hoy/aujourd'hui/aujourd’hui/heute/hoje/oggi/vandaag "
    "tomorrow/mañana/demain/morgen/amanhã/domani übermorgen/après-demain/dopodomani/overmorgen",
    range(-1, 3),
)
NAMED_TIMES = _map_words_to_numbers(
    "midnight/medianoche/minuit/mitternacht/mezzanotte noon/midday/mediodía/midi/mittag", (0, 720)
)
UTC_OFFSETS = {
    **dict(UTC=0, GMT=0, BST=1, CET=1, CEST=2, EET=2, EEST=3, IST=5.5, SGT=8, JST=9, AEST=10, AEDT=11),  # noqa: C408
    **dict(EST=-5, EDT=-4, CST=-6, CDT=-5, MST=-7, MDT=-6, PST=-8, PDT=-7),  # noqa: C408
}

SCALE_FACTORS = _map_words_to_numbers(
    "k/thousand/mil/tausend 万 lakh/lakhs million/millions/millón/millones/millionen/mio/milhões/milioni/mn "
    "crore billion/billions/bn/milliard/milliards/milliarden/mrd trillion",
    (10**3, 10**4, 10**5, 10**6, 10**7, 10**9, 10**12),
)

CURRENCY_SIGNS = "$€£¥₹₩₽₺₪₱฿₫₴"
CURRENCIES = _invert_word_groups(
    {
        "$": "$ usd cad aud nzd mxn brl sgd hkd ars clp cop dollar dollars dólar dólares dolares dollari bucks peso "
        "pesos reais",
        "€": "€ eur euro euros евро",
        "£": "£ gbp quid",
        "¥": "¥ jpy cny rmb yen yuan 円 元",
        "₹": "₹ inr rs rupee rupees",
        "¤": "₩ ₽ ₺ ₪ ₱ ฿ ₫ ₴ chf sek nok dkk pln czk zar aed krw kr zł kč lei rp đ francs franken kronor "
        "kroner руб рублей грн 원",
    }
)
CENT_WORDS = build_word_set("¢ cent cents centavos céntimos centimes p pence")
PERCENT_WORDS = build_word_set("% ％ percent pct prozent procent percento")
UNITS = _invert_word_groups(
    {
        "ms": "ms millis milliseconds",
        "second": "sec secs second seconds segundo segundos seconde secondes sekunde sekunden secondi",
        "minute": "min mins minute minutes minuto minutos minuten minuti minuut",
        "hour": "h hr hrs hour hours hora horas heure heures stunde stunden std ora ore uur",
        "day": "day days día días dia dias jour jours tag tage tagen werktage werktagen giorno giorni dag dagen "
        "night nights noche noches nuit nuits nacht nächte noite noites notti",
        "week": "wk wks week weeks semana semanas semaine semaines woche wochen settimana settimane weken",
        "month": "mo month months mes meses mois monat monate monaten mês mese mesi maand maanden",
        "year": "yr yrs year years año años ans jahr jahre jahren ano anos anno anni jaar",
        "mcg": "mcg micrograms",
        "mg": "mg milligrams",
        "g": "g gram grams gramos gramm",
        "kg": "kg kgs kilo kilos kilogram kilograms",
        "t": "t tonne tonnes",
        "oz": "oz ounce ounces",
        "lb": "lb lbs pound pounds",
        "mm": "mm",
        "cm": "cm centimeters centimetres",
        "m": "m meter meters metre metres metros",
        "km": "km kilometers kilometres kilómetros kilometer",
        "inch": "inch inches",
        "ft": "ft foot feet",
        "mile": "mi mile miles",
        "ml": "ml",
        "l": "l liter liters litre litres litros",
        "gallon": "gal gallon gallons",
        "byte": "byte bytes",
        "kb": "kb kib",
        "mb": "mb mib",
        "gb": "gb gib",
        "tb": "tb tib",
        "°c": "°c celsius",
        "°f": "°f fahrenheit",
        "other": "° degrees sqft m² kwh kw mph mbps gbps",
    }
)
_UNIT_SIZES_BY_DIMENSION: dict[str, dict[str, float]] = {
    "seconds": {"ms": 0.001, "second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800},
    "months": {"month": 1, "year": 12},
    "mass": {"mcg": 1e-6, "mg": 0.001, "g": 1, "kg": 1000, "t": 10**6, "oz": 28.3495, "lb": 453.592},
    "length": {"mm": 0.001, "cm": 0.01, "m": 1, "km": 1000, "inch": 0.0254, "ft": 0.3048, "mile": 1609.344},
    "volume": {"ml": 1, "l": 1000, "gallon": 3785.41},
    "data": {"byte": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "tb": 10**12},
}
UNIT_CONVERSIONS = {
    unit: (dimension, Decimal(str(size)))
    for dimension, sizes in _UNIT_SIZES_BY_DIMENSION.items()
    for unit, size in sizes.items()
}
DURATION_UNITS = frozenset({*_UNIT_SIZES_BY_DIMENSION["seconds"], *_UNIT_SIZES_BY_DIMENSION["months"]})
UNIT_MODIFIERS = build_word_set("business working calendar more extra additional full consecutive us degrees")

# Indexed by their value.
ENGLISH_NUMBER_WORDS = (  # noqa: SIM905
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen twenty"
).split()
MONEY_WORDS = build_word_set(
    "price prices amount amounts total subtotal cost costs fee fees balance rent deposit refund charge charges tax "
    "salary premium deductible copay fare paid payment discount credit rate gross net cents usd eur gbp precio "
    "importe monto saldo tarifa renta prix montant preis betrag preço valor prezzo"
)
ID_WORDS = build_word_set(
    "id ids code number no nr ref reference order booking reservation confirmation ticket case invoice claim account "
    "policy tracking unit apt apartment suite room gate sku zip pin código número pedido reserva factura folio "
    "commande numéro dossier nummer bestellung rechnung"
)
FUNCTION_WORDS = build_word_set(
    "a about after again all also am an and any are as at be because been before being between both but by can could "
    "did do does each either for from had has have he her here his how i if in into is it its just like may me might "
    "more must my no nor not of on once only or other our out over per please plus she should since so some such "
    "than that the their them then there these they this those through to under until up us very was we were what "
    "when where whether which while who will with within would yes you your "
    "al como con cada de del el en es esta este está la las le lo los más o para pero por que se si sin son su sus "
    "tu un una y au aux avec ce dans des du est et il les ou pas pour sur une votre vous auf aus bei bis das dem den "
    "der die ein eine für ihr ihre im ist mit oder sie sind und von zu com da dos em na não os seu sua um uma che di "
    "het van een"
)
