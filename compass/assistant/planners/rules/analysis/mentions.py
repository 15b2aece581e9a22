"""Find the metrics that a question mentions."""

from dataclasses import dataclass, field

from compass.assistant.datasets.mapping import Metric
from compass.assistant.planners.rules.lexing.lexicon import Lexicon
from compass.assistant.planners.rules.lexing.tokens import Token

SEPARATING_ROLES = ("versus", "or", "threshold", "by", "comparative", "reference", "metric", "rank")


@dataclass(eq=False)
class MetricMention:
    """A reference to a metric, by name or by `tags` (one per facet).

    `metric_keys` has several entries if the name occurs in several tables.
    """

    first_index: int
    last_index: int
    metric_keys: list[str] = field(default_factory=list)
    tags: dict[str, str] = field(default_factory=dict)
    metric: Metric | None = None
    is_condition: bool = False


def find_metric_mentions(tokens: list[Token], lexicon: Lexicon) -> list[MetricMention]:
    mentions: list[MetricMention] = []
    is_separated = True
    for index, token in enumerate(tokens):
        if token.role == "metric":
            if mentions and set(token.value) & set(mentions[-1].metric_keys):
                mentions[-1].last_index = index
            else:
                mentions.append(MetricMention(index, index, metric_keys=token.value))
        elif token.role == "tag":
            facet, current_mention = lexicon.facet_by_tag[token.value], mentions[-1] if mentions else None
            is_separated = is_separated or tokens[index - 1].clause_index != token.clause_index
            if (
                current_mention
                and not is_separated
                and _resolve_facet_conflict(current_mention, facet, token, tokens, lexicon)
            ):
                current_mention.last_index = index
                continue
            if current_mention is None or is_separated or current_mention.tags.get(facet, token.value) != token.value:
                mentions.append(current_mention := MetricMention(index, index))
            current_mention.tags[facet], current_mention.last_index, is_separated = token.value, index, False
        is_separated = is_separated or token.role in SEPARATING_ROLES or token.word == "and"
    return _merge_mentions(mentions, tokens, lexicon)


def _resolve_facet_conflict(
    current_mention: MetricMention, facet: str, token: Token, tokens: list[Token], lexicon: Lexicon
) -> bool:
    """Resolve two tags of one facet in the same phrase, and return whether `token` was absorbed.

    Examples: "max starting salary", "years to the max salary" and "MA with 30 hours".
    """
    existing_tag = current_mention.tags.get(facet)
    if existing_tag in (None, token.value):
        return False
    tag_order = list(lexicon.facet_by_tag)
    existing_token = next(
        other for other in tokens[current_mention.first_index :] if other.role == "tag" and other.value == existing_tag
    )
    if (
        existing_token.word in ("max", "maximum", "min", "minimum")
        and tokens[tokens.index(existing_token) + 1] is token
    ):
        existing_token.role, existing_token.value = "order", "desc" if existing_token.word.startswith("max") else "asc"
        current_mention.tags[facet] = token.value
    elif token.word in ("+", "plus") and not token.value.startswith(existing_tag):
        # "BA+30" must not match the tag for a master's plus 30.
        token.role = "misfit"
    elif (
        facet == lexicon.measure_facet
        or token.value.startswith(existing_tag)
        or existing_tag.startswith(token.value)
        or "base" in (existing_token.word, token.word)
    ):
        # Prefer the more specific tag. A facet's first tag is its most general.
        current_mention.tags[facet] = max(existing_tag, token.value, key=tag_order.index)
    else:
        return False
    return True


def _merge_mentions(mentions: list[MetricMention], tokens: list[Token], lexicon: Lexicon) -> list[MetricMention]:
    """Merge the parts of a name that other words split, and distribute shared tags ("BA and MA starting salary")."""
    merged_mentions: list[MetricMention] = []
    for mention in mentions:
        previous_mention = next((earlier for earlier in reversed(merged_mentions) if earlier.tags), None)
        if previous_mention and mention.tags:
            if _is_one_name(previous_mention, mention, tokens) and find_candidate_metrics(
                previous_mention.tags | mention.tags, lexicon
            ):
                previous_mention.tags |= mention.tags
                continue
            intervening_tokens = tokens[previous_mention.last_index + 1 : mention.first_index]
            if not any(token.role == "threshold" or token.stem == "district" for token in intervening_tokens):
                _share_tags(previous_mention, mention, lexicon)
        merged_mentions.append(mention)
    return merged_mentions


def _is_one_name(previous_mention: MetricMention, next_mention: MetricMention, tokens: list[Token]) -> bool:
    intervening_tokens = tokens[previous_mention.last_index + 1 : next_mention.first_index]
    if any(previous_mention.tags.get(facet, tag) != tag for facet, tag in next_mention.tags.items()):
        return False
    is_enumeration = any(token.word == "and" or token.role in ("versus", "or", "by") for token in intervening_tokens)
    if (
        is_enumeration
        and min(len(previous_mention.tags), len(next_mention.tags)) > 1
        and previous_mention.tags.keys() & next_mention.tags.keys()
    ):
        return False
    # In "start above 50k and pay a master's over 60k", each mention has its own threshold.
    threshold_count = sum(token.role == "threshold" for token in intervening_tokens)
    has_own_threshold = threshold_count > 1 or any(
        token.role == "threshold" for token in tokens[next_mention.first_index :]
    )
    is_sorted = any(token.role in ("order", "by", "statistic") for token in tokens[next_mention.first_index - 1 :])
    return not (threshold_count and (has_own_threshold or is_sorted))


def _share_tags(previous_mention: MetricMention, next_mention: MetricMention, lexicon: Lexicon) -> None:
    measure_facet = lexicon.measure_facet
    is_complete = [
        measure_facet in mention.tags and len(mention.tags) > 1 for mention in (previous_mention, next_mention)
    ]
    shares_facet = previous_mention.tags.keys() & next_mention.tags.keys() - {measure_facet}
    if not is_complete[0] and find_candidate_metrics(next_mention.tags | previous_mention.tags, lexicon):
        previous_mention.tags = next_mention.tags | previous_mention.tags
    if (shares_facet or not is_complete[1]) and find_candidate_metrics(
        previous_mention.tags | next_mention.tags, lexicon
    ):
        next_mention.tags = previous_mention.tags | next_mention.tags


def find_candidate_metrics(tags: dict[str, str], lexicon: Lexicon) -> list[Metric]:
    """Return the metrics that have all `tags`, in mapping order, so the first is the default."""
    return [metric for metric in lexicon.catalog.metrics.values() if set(tags.values()) <= set(metric.tags)]


def select_metric_by_tags(
    tags: dict[str, str], lexicon: Lexicon, inherited_tags: frozenset[str] = frozenset()
) -> Metric | None:
    """Return the metric with all `tags` that has the most `inherited_tags`. A tie selects the first."""
    return max(
        find_candidate_metrics(tags, lexicon),
        key=lambda metric: len(inherited_tags.intersection(metric.tags)),
        default=None,
    )
