"""Define the roles of a token. Each comment gives example phrases and, after the colon, the token's `value`."""

from typing import Literal

TokenRole = Literal[
    "",  # not yet tagged
    # From the catalog.
    "district",  # Peoria: the name as typed
    "place",  # Ohio: the state's name
    "metric",  # sick leave bank: the keys of the metrics that match the phrase
    "tag",  # master's, starting: the tag, which combines with others to select a metric
    "value",  # IEA, large districts: pairs of a metric's key and one of its values
    # From phrases.yaml.
    "order",  # highest, cheapest: asc or desc
    "fastest",  # the greatest growth, or the shortest time
    "flip",  # reversed, the other end
    "compare",  # over, at most, before a number: the operator
    "bound",  # or more, after a number: the operator
    "comparative",  # more, lower: asc or desc
    "between",  # starts a range
    "about",  # around, roughly
    "statistic",  # average, typical: mean, median, sum or range
    "count",  # how many, what share: count or share
    "rank",  # rank, sorted
    "standing",  # stack up, the rest
    "which",  # which, who, list
    "versus",  # compare, against, gap
    "add",  # also, include
    "change",  # changed, rose, cut: up, down, or empty
    "since",  # starts a span of years
    "every_year",  # year by year
    "year",  # 2024-25, last year: the year, or newest, previous, before, first or a negative offset
    "way",  # in percent, in dollars: percent or amount
    "peers",  # of its size: size or type
    "state",  # statewide
    "nation",  # nationally
    "not",  # no, without
    "missing",  # blank, unreported
    "reported",
    "except",  # excluding, remove: dismiss for never mind and the like, or else empty
    "by",  # by, for each
    "breakdown",  # distribution
    "follow",  # what about, only, instead
    "it",  # it, their, that district
    "those",  # those, them, both
    "ordinal",  # second, last: the position, with -1 for the last
    "all",  # all, the full list
    "explain",  # where is that from: sources or method
    "catalog",  # what data do you have
    "greeting",  # hello, thanks
    "agree",  # yes, go ahead
    "amount",  # six figures: the number
    "vague",  # big, mid-size, if no band matches
    "unlimited",  # no cap
    "or",
    "beyond",  # inflation, principals, and other topics that are out of scope for district data
    "nothing",  # by the way, and other phrases that look like requests but have no effect
    # Other words.
    "number",
    "filler",  # a common word, from common_words.txt or topics.txt
    "unknown",
    "aside",  # ignored, and reported as unused in the answer
    # Assigned to numbers and comparisons by disambiguation/numbers.py.
    "limit",  # top 5: the number
    "threshold",  # over 50k: a list of `Threshold`
    "reference",  # more than Peoria: a `Threshold`, and the token that it refers to
    # Assigned by later steps.
    "used",  # consumed by the plan
    "negated",  # a "no" or an "or" consumed by a filter
    "misfit",  # recognized but unsupported by any plan, so it triggers a clarification
]
TokenRoles = tuple[TokenRole, ...]

ANAPHORIC_ROLES: TokenRoles = ("it", "those", "follow", "add", "all")
# A question with only these roles contains no new request.
NON_CONTENT_ROLES: TokenRoles = (
    *ANAPHORIC_ROLES,
    "filler",
    "nothing",
    "used",
    "greeting",
    "agree",
    "reported",
    "state",
)
COMPARISON_ROLES: TokenRoles = ("versus", "comparative", "compare", "reference")
CONTENT_ROLES: TokenRoles = ("tag", "metric", "value", "district", "year", "count", "which")
