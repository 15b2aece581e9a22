"""Find the instruction that may explain why one option was passed over for another."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from rationale.evidence.caching import cache_by_text
from rationale.evidence.sources import EvidenceSource, TextSpan
from rationale.findings.contrast.options import PRICE_NAME, Option, OptionGroup, find_negated_name
from rationale.findings.contrast.tokens import TokenKey, extract_value_keys, extract_word_keys, tokenize
from rationale.findings.sentiment import iter_sentences

# A time with no AM or PM has both readings, of which one before this is unlikely.
EARLIEST_BOUND_MINUTES = 6 * 60

_SELECTION = re.compile(
    r"(?i)\b(?:offer|recommend|suggest|propos|sell|sold|up-?sell|book|schedul|show|present|promot|push|steer|prefer"
    r"|prioriti[sz]|favou?r|avoid|skip|exclud|hid|hidden|fill|assign|rout|direct|lead with|default|pick|choos"
    r"|reserv|allocat|featur|pitch|encourag|hand out|bring up|stick to|clear|withh[eo]ld|hold"
    r"|held|keep|kept|sav|leav|ignor|giv|given|put)(?:e|e?s|p?ed|red|t?ings?)?\b"
)
_RESTRICTION = re.compile(
    r"(?i)\b(?:never|not|no|only|must|cannot|needs?|requir\w+|unless|except|at least|at most|minimum|maximum|limit\w*"
    r"|restrict\w*|closed|discontinu\w+|phas\w+ out|retir\w+|recall\w*|always|first|rather than|instead|before|after"
    r"|whenever|over|under|above|below|within|away|off|exclusive\w*|priority)\b|n't\b"
)
# A rule about wording or procedure does not choose between options.
_COMMUNICATION = re.compile(
    r"(?i)^\W*(?:(?:always|never|do not|don't|please|you (?:must|should)(?: not| never| always)?) )*"
    r"(?:quote|state|format|confirm|greet|spell|write|include|ask|collect|discuss|share|reveal|apologi|thank|address"
    r"|answer|reply|respond|speak|be |sign|end |repeat|verify|check|call|look|remind|use"
    r"|refer to|read|(?:mention|tell)(?!.*est\b))"
    r"|\b(?:format|time ?zone|currency|in (?:us )?(?:dollars|euros|pounds)|24-hour (?:clock|time)|12-hour)\b"
    r"|\b(?:invent|make up|made up|guess|returned|returns? them|tool (?:returns|shows|lists))"
)
_DESCRIPTION = re.compile(
    r"(?i)\b(?:includes?|costs?|comes? (?:with|in)|lasts?|takes? (?:about )?\d|located|founded|you are|you work"
    r"|(?:is|are) [$€£]\d+|today is|current (?:date|time)|(?:is|are) open|opening hours|office hours)\b"
)
_LEAD_TIME = re.compile(
    r"(?i)\bnotice\b|in advance|\bahead\b|same[- ]day|next[- ]day|lead[- ]time|last[- ]minute|\bsooner\b|too soon"
    r"|\b(?:within|at least|less than|fewer than|under|next|minimum of) (?:the next )?(?:\d+|an?|one|two|three) "
    r"(?:\w+ )?(?:hours?|days?|weeks?)|\b(?:for|book|offer)\w* (?:\w+ ){0,3}(?:today|tomorrow)"
)
_TIME_OF_DAY = re.compile(
    r"(?i)\b(?:mornings?|afternoons?|evenings?|nights?|overnight|noon|lunch\w*|(?<!off-)peak|early|late|earliest|dark"
    r"|latest|(?:first|last) (?:\w+ )?(?:slot|appointment|hour))\b"
)
_THRESHOLD = re.compile(
    r"(?i)\b(?:than|under|over|above|below|at least|at most|up to|exceed\w*|beyond|(?:cap|limit|max|min)\w*(?: \w+)?"
    r"|before|after|until|between|past) [$€£]?(\d+(?:,\d{3})*(?:\.\d+)?)\b(?!:)"
)
_DAY_OF_WEEK = re.compile(r"(?i)\b(?:week-?ends?|weekdays?|midweek|holidays?|(?:business|working) days? only)\b")
_PRICE = re.compile(
    r"(?i)\b(?:cheap\w*|expensive|pric\w+|cost\w*|margins?|budget|premium|(?:high|low|top)\w*[- ](?:tier|end|value)"
    r"|up-?sell\w*|fares?|fees?|revenue|profit\w*|commission|affordable)\b"
)
_LOW_STOCK = re.compile(
    r"(?i)\b(?:low|last|most)\b.*\b(?:stock|left|units?|seats?|spots?|remaining)\b|overstock|\blow\b"
)
_OTHER_SUBJECT = re.compile(
    r"(?i)\b(?:cancel|refund|return(?!ing)|reschedul|discount|coupon|promo code|complain"
    r"|maintenance|repair|payment|invoice"
    r"|deposit|warrant|ship|deliver|parking|pets?\b|password|competitor|advice|emergenc|prescription|refill"
    r"|move-?out|moving out|vacat|escalat|no-show|gift|privacy|damag|claims?\b|report|personal"
    r"|support|office|phone line)"
)
_OPTION_NOUN = re.compile(
    r"(?i)\b(?:options?|items?|products?|alternatives?|choices?|slots?|appointments?|bookings?|times?|ones?|results?"
    r"|variants?|models?|stock)\b"
)
_PREFERENCE = re.compile(
    r"(?i)\b(?:prefer|prioriti|favou?r|steer|push|promot|encourag|up-?sell|lead with|default to"
    r"|rather than|instead of|fill"
    r"|(?:high|low|new|old|cheap|earli|lat|fast|short|long|larg|small|bigg|few|clos|near)(?:est|er)\b"
    r"|(?<!at )(?:most|least)|first(?! (?!avail|open|free)\w)|only the(?!.* per )|own[- ]brand|house brand)"
)
_EXCLUSION = re.compile(
    r"(?i)(?:\b(?:never|not|only)|n't) (?:be )?(?:offer|recommend|suggest|sell|book|propose|show|schedul)"
    r"|\b(?:offer|recommend|suggest|sell|book|propose|show|schedule) only\b"
)
# A rule to offer only what is available, or only after a step, does not exclude an available option.
_AVAILABILITY = re.compile(r"(?i)stock|availab|sold out|\b(?:free|open|without|before|after|until|per|exists?)\b")
# A rule that has one of these words need not be about the attribute of that name.
_PLAIN_ATTRIBUTE_KEYS = extract_value_keys(
    "id name title type number code status available is has in date time day stock price fee rate rent fare cost "
    "monthly daily slot size color start end per left minutes hours"
)


@cache_by_text
def split_instructions(section: str) -> list[tuple[int, int, str, frozenset[TokenKey]]]:
    """Return (start, end, text, token keys) for each sentence of `section` that is not its header."""
    sentences = []
    for offset, text in iter_sentences(re.sub(r"</?[\w-]+>", lambda tag: " " * len(tag[0]), section)):
        body = text.lstrip(" \t-•")
        if len(body.split()) > 2 and not body.startswith("#"):
            start, body = offset + len(text) - len(body), body.rstrip()
            keys = frozenset(key for token in tokenize(body) for key in token.keys)
            sentences.append((start, start + len(body), body, keys))
    return sentences


class InstructionMatcher:
    """Score sentences by the difference between `skipped` and `offered` that they refer to.

    `topic` has the words of the request and the names of the tool and of its list.
    """

    def __init__(self, skipped: Option, offered: Sequence[Option], group: OptionGroup, topic: str) -> None:
        self._skipped, self._offered, self._topic = skipped, offered, topic.lower()
        self._topic_keys = extract_word_keys(topic) - extract_word_keys(
            "get list find search check available open need want like please"
        )
        offered_keys = frozenset().union(*(option.keys for option in offered))
        # A word that is only part of a value names no option if several have it, as "stems" in "Lilies, 5 stems".
        counts = Counter(key for option in group.options for key in option.keys)
        value_keys = {
            key for option in group.options for _, keys in option.keys_by_attribute if len(keys) < 3 for key in keys
        }
        common_keys = {key for key, count in counts.items() if count > 1 and key[0] == "word"} - value_keys
        self._skipped_keys = _select_names(skipped.keys - offered_keys - (common_keys - self._topic_keys))
        self._offered_keys = _select_names(offered_keys - skipped.keys - common_keys)
        names = " ".join([group.tool_name, group.name, *(item.name for item in skipped.attributes)])
        self._result_keys = counts.keys() | extract_word_keys(names)

    def find_instruction(self, prompt: Sequence[EvidenceSource], circumstances: frozenset[TokenKey]) -> TextSpan | None:
        """Return the sentence of `prompt` that bears most on the choice. `circumstances` are the user's words."""
        sentences = [(section, *sentence) for section in prompt for sentence in split_instructions(section.text)]
        # A word that the results, a title or several sentences have is the subject, and not a condition of a rule.
        counts = Counter(key for *_, keys in sentences for key in keys & circumstances)
        titles = " ".join(section.label for section in prompt if has_title(section))
        conditions = {key for key in counts if counts[key] == 1} - self._result_keys - extract_word_keys(titles)
        scores = {
            TextSpan(section, start, end): score
            for section, start, end, text, keys in sentences
            if (score := self._score_sentence(text, keys, section, len(keys & conditions)))
        }
        return max(scores, key=scores.__getitem__, default=None)

    def _score_sentence(
        self, text: str, keys: frozenset[TokenKey], section: EvidenceSource, condition_count: int
    ) -> float:
        """Return 0 if `text` does not bear on the choice. The more specific its reference, the higher the score."""
        selection, is_restriction = _SELECTION.search(text), bool(_RESTRICTION.search(text))
        is_selection, is_preference = bool(selection), bool(_PREFERENCE.search(text))
        is_prohibition = bool(re.search(r"(?i)\b(?:only|never|not|cannot|must|unless)\b|n't", text))
        if _DESCRIPTION.search(text) and not (is_prohibition or is_preference):
            return 0
        title = section.label if has_title(section) else ""
        is_on_topic = not self._topic_keys.isdisjoint(keys | extract_word_keys(title))
        is_rule = is_selection or is_restriction
        bonus = 0.5 * is_on_topic + 0.3 * is_selection + 0.2 * is_restriction + 0.4 * bool(condition_count)
        is_communication, is_other_subject = _COMMUNICATION.search(text), self._has_other_subject(text, title)
        # A range of days such as opening hours includes its endpoints, and so does not single one out.
        is_range = not is_rule and re.search(r"(?i)day(?: to | through | ?[-–] ?)\w+day", text)
        if own_keys := {key for key in keys & self._skipped_keys if not (is_range and key[0] == "weekday")}:
            is_name = any(key[0] in ("word", "size") for key in own_keys)
            is_choice = is_name and (is_selection or is_prohibition)
            if (is_prohibition or not is_communication) and (is_choice or not is_other_subject):
                return (4 if is_rule else 2) + bonus
        if is_communication or is_other_subject:
            return 0
        named_keys = keys & self._offered_keys
        if (named_keys and (is_selection or is_preference or is_prohibition)) or (
            (is_rule or is_on_topic) and self._has_separating_bound(text, keys)
        ):
            return 3 + bonus
        is_about_options = is_on_topic or _OPTION_NOUN.search(text)
        is_elsewhere = title and not (is_about_options or is_selection or is_prohibition or _LEAD_TIME.search(text))
        if self._concerns_attribute(text, keys) or (is_rule and not is_elsewhere and self._concerns_time(text, keys)):
            return 2.5 + bonus
        # The remaining rules refer to no difference in the results, but may rest on one that the results omit.
        if condition_count > 1 or (condition_count and is_rule):
            return 1.5 + bonus
        is_imperative = selection and not selection.start()
        if is_selection and is_preference and (is_about_options or is_imperative):
            return 1.5 + bonus
        names_offer = len(self._offered) == 1 and any(key[0] == "word" for key in named_keys)
        is_exclusion = _EXCLUSION.search(text) and not _AVAILABILITY.search(text)
        names_other = any(key[0] in ("weekday", "size") for key in keys)
        return 1 + bonus if names_offer or (is_exclusion and is_about_options and not names_other) else 0

    def _has_other_subject(self, text: str, title: str) -> bool:
        """Return whether `title` or the main clause is about something that the request is not, such as refunds."""
        # A reason does not count: "Offer afternoons, because deliveries come in the morning".
        main_clause = re.split(
            r"(?i)[;—]|\b(?:because|since|so that|as|to (?:allow|leave)"
            r"|(?:kept|held|reserved|blocked|saved|free|open|are|is) (?:only )?for)\b",
            text,
        )[0]
        option_text = " ".join(f"{item.name} {item.value}" for item in self._skipped.attributes).lower()
        subjects = _OTHER_SUBJECT.findall(f"{title} {main_clause}")
        return any(subject.lower() not in f"{self._topic} {option_text}" for subject in subjects)

    def _has_separating_bound(self, text: str, keys: frozenset[TokenKey]) -> bool:
        """Return whether `text` has a time or a threshold with the skipped option and the offers on opposite sides."""
        bounds = [(name, value) for name, value in keys if name == "time" and value >= EARLIEST_BOUND_MINUTES]
        for match in _THRESHOLD.finditer(text):
            number = float(match[1].replace(",", ""))
            if re.match("(?i)before|after|until|between|past", match[0]):
                has_unit = re.match(r" (?!and|or|on|in|o'clock)\w", text[match.end() :])
                bounds += [] if bounds or has_unit else [("time", (number + 12 * (number < 7)) * 60)]
            else:
                is_amount = bool(re.search("[$€£]", match[0]))
                numbers = self._skipped.list_numbers()
                bounds += [(name, number) for name, _ in numbers if bool(PRICE_NAME.search(name)) == is_amount]
        return any(
            all(
                any(_is_between(bound, name, self._skipped, option) for other, bound in bounds if other == name)
                for option in self._offered[:5]
            )
            for name in dict(bounds)
        )

    @cached_property
    def _differing_names(self) -> set[str]:
        """Return the names of the attributes in which the skipped option differs from an offered one."""
        skipped = {attribute[:2] for attribute in self._skipped.attributes}
        return {
            name
            for option in self._offered[:5]
            for name, _ in skipped ^ {attribute[:2] for attribute in option.attributes}
        }

    def _differs_in(self, *key_types: str) -> bool:
        return any(
            self._skipped.list_values(key_type) != option.list_values(key_type)
            for key_type in key_types
            for option in self._offered
        )

    def _concerns_attribute(self, text: str, keys: frozenset[TokenKey]) -> bool:
        names = " ".join(sorted(self._differing_names))
        has_price = PRICE_NAME.search(names) or re.search("margin|tier", names)
        if has_price and _PRICE.search(text) and _PREFERENCE.search(text):
            return True
        has_stock = re.search("stock|left|remaining|quantity|qty|seats|spots|inventory", names)
        if (has_stock and _LOW_STOCK.search(text)) or find_negated_name(text, self._differing_names):
            return True
        # Any rule may mention the attribute that names the requested option, such as "doctor".
        subject_names = " ".join(
            attribute.name
            for attribute, value_keys in self._skipped.keys_by_attribute
            if not attribute.is_boolean and value_keys & self._topic_keys
        )
        ignored_keys = _PLAIN_ATTRIBUTE_KEYS | self._topic_keys | extract_word_keys(subject_names)
        return bool(keys & (extract_word_keys(names) - ignored_keys))

    def _concerns_time(self, text: str, keys: frozenset[TokenKey]) -> bool:
        if _LEAD_TIME.search(text) and self._differs_in("date", "weekday", "time", "days ahead"):
            return True
        weekdays = set(self._skipped.list_values("weekday"))
        if match := _DAY_OF_WEEK.search(text):
            is_weekend_rule = "holiday" not in match[0].lower() and "midweek" not in match[0].lower()
            offered_weekdays = {day for option in self._offered for day in option.list_values("weekday")}
            is_split = {day > 4 for day in weekdays} != {day > 4 for day in offered_weekdays}
            if is_split if is_weekend_rule else self._differs_in("date", "weekday"):
                return True
        if named := {value for name, value in keys if name == "weekday"}:  # "Tuesday to Friday" excludes Monday.
            is_allowlist = re.search(r"(?i)\bonly\b|\b(?:to|through)\b \w+day|day ?[-–]", text)
            is_outside = any(not min(named) <= day <= max(named) for day in weekdays)
            return bool(is_allowlist) and self._differs_in("weekday") and is_outside
        return bool(_TIME_OF_DAY.search(text)) and self._differs_in("time")


def _select_names(keys: frozenset[TokenKey]) -> frozenset[TokenKey]:
    return frozenset(key for key in keys if key[0] in ("word", "size", "weekday", "date", "time"))


def _is_between(bound: float, name: str, *options: Option) -> bool:
    """Return whether `bound` lies between the numeric attributes `name` of `options`, or their start times."""
    values = {
        value
        for option in options
        for value in (
            option.list_values("time") if name == "time" else [v for n, v in option.list_numbers() if n == name]
        )[:1]
    }
    return len(values) > 1 and min(values) <= bound <= max(values)


def has_title(section: EvidenceSource) -> bool:
    """Return whether the label of `section` is a header, and not the start of its text."""
    return section.label.isupper() or not section.text.lstrip().startswith(section.label[:20])
