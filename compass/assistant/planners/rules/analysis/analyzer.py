"""Step 3: determine the question's districts and metrics, and what it inherits from the previous turn."""

from compass.assistant.datasets.mapping import Metric, Unit
from compass.assistant.plan import POPULATION_KINDS, Plan, PlanKind
from compass.assistant.planners.rules.analysis.mentions import (
    MetricMention,
    find_candidate_metrics,
    find_metric_mentions,
    select_metric_by_tags,
)
from compass.assistant.planners.rules.analysis.subjects import SubjectAnalysis
from compass.assistant.planners.rules.context import FollowUpContext
from compass.assistant.planners.rules.disambiguation.question import SIZE_SUPERLATIVES, ParsedQuestion
from compass.assistant.planners.rules.lexing.roles import COMPARISON_ROLES, TokenRoles
from compass.assistant.planners.rules.lexing.tokens import Token

EMPTY_PLAN = Plan(kind=PlanKind.DECLINE)
CONTINUATION_WORDS = ("and", "now", "but", "then", "also")
DISCOURSE_MARKERS = ("ok", "okay", "so", "great", "cool", "just")
RESTRICTING_PREPOSITIONS = ("for", "among", "in", "with", "without")
CONDITION_NOUNS = ("filter", "condition", "requirement", "restriction", "limit", "cutoff", "part", "thing")
TOP_WORDS = ("top", "highest")
GENERIC_PAY_WORDS = ("pay", "make", "money", "paid", "paying")


class QuestionAnalysis:
    """The subjects and metrics of a question. `previous_plan` is `EMPTY_PLAN` unless the question is a follow-up."""

    def __init__(self, question: ParsedQuestion, context: FollowUpContext) -> None:
        self.question, self.lexicon, self.catalog = question, question.lexicon, question.lexicon.catalog
        self.mentions = find_metric_mentions(question.tokens, question.lexicon)
        self.subjects = SubjectAnalysis(question, context, self.mentions)
        self.previous_plan = context.plan if context.plan and self._is_follow_up(context.plan) else EMPTY_PLAN
        self._remove_dismissed_filters()
        self.districts = self.subjects.resolve_districts(self.previous_plan)
        self.primary_metric = self._select_metrics(context.mentioned_tags)
        # "Fastest" means the least time for a metric in years, and the greatest growth for any other metric.
        is_growth = question.has_role("fastest") and self.primary_metric.noun != "years"
        self.is_change = is_growth or question.has_role("change", "since", "every_year")

    @property
    def metrics(self) -> list[Metric]:
        return [mention.metric for mention in self.mentions if mention.metric]

    def get_token_before(self, mention: MetricMention, skip: TokenRoles = ()) -> Token:
        return self.question.get_token_before(self.question.tokens[mention.first_index], skip=skip)

    def _is_follow_up(self, previous_plan: Plan) -> bool:
        """Return whether the question is a follow-up: it lacks a measure or a subject, or it refers back."""
        question, subjects = self.question, self.subjects
        is_choice = subjects.is_choice and len(previous_plan.districts) > 1
        # After an answer about one district, "Top salary?" refers to that district.
        has_only_tags = all(
            other.role in ("tag", "filler") or other.raw_text.lower() == "top" for other in question.tokens
        )
        requests_district_maximum = (
            has_only_tags
            and question.has_word("top")
            and question.has_word("salary", "pay")
            and previous_plan.kind not in POPULATION_KINDS
        )
        has_subject = subjects.district_names or (
            subjects.is_about_population and not is_choice and not requests_district_maximum
        )
        return (
            not (self._has_explicit_measure() and has_subject)
            or self._refers_to_previous_turn()
            or question.has_word("instead")
        )

    def _has_explicit_measure(self) -> bool:
        """Return whether a measure is named. A degree alone ("the top 3 with a master's") needs the previous turn."""
        facets = {self.lexicon.measure_facet, self.lexicon.step_facet}
        is_named = any(
            mention.metric_keys or len(mention.tags) > 1 or facets & mention.tags.keys() for mention in self.mentions
        )
        requests_districts = self.question.has_role("count", "which") and bool(
            {"district", "districts"} & self.question.words
        )
        return is_named or (requests_districts and self.question.has_role("value"))

    def _refers_to_previous_turn(self) -> bool:
        question, subjects = self.question, self.subjects
        first_token = next(
            other
            for other in question.tokens
            if other.role not in ("greeting", "agree") and other.word not in DISCOURSE_MARKERS
        )
        if (
            first_token.word in CONTINUATION_WORDS
            or first_token.role == "follow"
            or subjects.refers_to_previous_district
        ):
            return True
        if question.has_role("those") and len(subjects.district_names) < 2 and not subjects.has_own_antecedent:
            return True
        if len(subjects.district_names) == 1 and question.has_role("comparative") and not question.has_word("than"):
            # "How much more does Alton pay?" compares with the previous district implicitly.
            return all(list(mention.tags) == [self.lexicon.measure_facet] for mention in self.mentions)
        if subjects.district_names or subjects.requests_multiple_districts:
            return (
                any(question.get_token_after(token).word == "ones" for token in question.find_tokens("which"))
                and not subjects.district_names
            )
        is_restricting = question.has_word("just", "only") or first_token.word in RESTRICTING_PREPOSITIONS
        is_fragment = is_restricting and not question.has_role("order", "statistic", "rank", "which")
        return is_fragment or (question.has_word("its", "their", "they") and not question.has_plural_subject)

    def _remove_dismissed_filters(self) -> None:
        """Remove the inherited filters that the question dismisses.

        "Never mind the size" and "drop the IFT filter" remove a condition and do not negate it.
        """
        question = self.question
        for token in question.find_tokens("metric", "value"):
            keys = set(token.value) if token.role == "metric" else {key for key, _ in token.value}
            remaining_filters = tuple(filter_ for filter_ in self.previous_plan.filters if filter_.metric not in keys)
            was_filtered = remaining_filters != self.previous_plan.filters
            if dismissal_tokens := _find_dismissal_tokens(token, question, was_filtered):
                for dismissal_token in dismissal_tokens:
                    dismissal_token.role = "used"
                self.mentions[:] = [
                    mention for mention in self.mentions if question.tokens[mention.first_index] is not token
                ]
                if was_filtered:
                    self.previous_plan = self.previous_plan.model_copy(update={"filters": remaining_filters})

    def _select_metrics(self, mentioned_tags: frozenset[str]) -> Metric:
        """Assign each mention its metric, and return the primary metric."""
        inherited_metric = self.catalog.metrics.get(next(iter(self.previous_plan.metrics), ""))
        # An assumed default tag is not inherited: after "starting pay", "the top" does not imply a bachelor's.
        tags = inherited_metric.tags if inherited_metric else []
        inherited_tags = frozenset(
            tag for tag in tags if tag in mentioned_tags or tag != self.lexicon.get_default_tag(tag) or tag == tags[0]
        )
        self.mentions[:] = [mention for mention in self.mentions if not self._is_redundant_mention(mention)]
        for mention in [mention for mention in self.mentions if mention.tags]:
            self._resolve_superlative(mention)
            # "The top salary" is a complete metric name, so it inherits no degree.
            is_complete_name = (
                self.get_token_before(mention).word in TOP_WORDS
                and self.question.tokens[mention.first_index].word == "salary"
            )
            mention.metric = select_metric_by_tags(
                mention.tags, self.lexicon, frozenset() if is_complete_name else inherited_tags
            )
            if mention.metric is None:
                self.question.tokens[mention.last_index].role = "misfit"
        self._expand_salary_range()
        self._add_baseline_mention()
        self._resolve_ambiguous_metrics(inherited_metric)
        return next(
            (metric for metric in self.metrics if metric.is_numeric and metric.role != "size"),
            inherited_metric or self._select_default_metric(),
        )

    def _resolve_ambiguous_metrics(self, inherited_metric: Metric | None) -> None:
        """Resolve each phrase that matches metrics in several tables, using the other metrics and the districts."""
        unambiguous_keys = [
            mention.metric.key if mention.metric else mention.metric_keys[0]
            for mention in self.mentions
            if mention.metric or len(mention.metric_keys) == 1
        ]
        reference_key = next(iter(unambiguous_keys), inherited_metric and inherited_metric.key)
        for mention in [mention for mention in self.mentions if mention.metric_keys]:
            keys = self.subjects.filter_metrics_by_coverage(mention.metric_keys)
            if not reference_key and self.question.has_role("order", "statistic", "rank"):
                keys = [key for key in keys if self.catalog.metrics[key].is_numeric] or keys
            mention.metric = (
                self.catalog.find_closest_metric(keys, reference_key)
                if reference_key
                else self.catalog.metrics[keys[0]]
            )

    def _select_default_metric(self) -> Metric:
        metrics = [
            self.catalog.metrics[key] for key in self.subjects.filter_metrics_by_coverage(list(self.catalog.metrics))
        ]
        has_size_superlative = any(token.word in SIZE_SUPERLATIVES for token in self.question.find_tokens("order"))
        is_by_size = has_size_superlative and not self.question.has_role("change")
        return next(
            (metric for metric in metrics if is_by_size and metric.role == "size" and metric.is_numeric), metrics[0]
        )

    def _is_redundant_mention(self, mention: MetricMention) -> bool:
        """Return whether `mention` is a generic "pay" or "salary" that accompanies an explicitly named metric."""
        explicit_mentions = [other for other in self.mentions if other.metric_keys]
        if list(mention.tags) != [self.lexicon.measure_facet] or not explicit_mentions:
            return False
        amount_mentions = [
            other
            for other in explicit_mentions
            if self.catalog.metrics[other.metric_keys[0]].unit in (Unit.DOLLARS, Unit.PERCENT)
        ]
        token = self.question.tokens[mention.first_index]
        if amount_mentions:
            return token.stem in GENERIC_PAY_WORDS or any(
                other.last_index + 1 == mention.first_index for other in amount_mentions
            )
        is_only_size = all(self.catalog.metrics[other.metric_keys[0]].role == "size" for other in explicit_mentions)
        if is_only_size and self.districts and token.stem != "make":
            return False  # A district's size does not answer a question about its pay.
        neighbor_roles = {
            get_neighbor(token, skip=("filler", "used")).role
            for get_neighbor in (self.question.get_token_before, self.question.get_token_after)
        }
        is_measured = neighbor_roles & {"order", "threshold", "statistic", "by", "reference", "comparative"}
        return (
            token.stem in GENERIC_PAY_WORDS or self.question.get_token_after(token).stem == "schedule"
        ) and not is_measured

    def _resolve_superlative(self, mention: MetricMention) -> None:
        """Convert a superlative to a maximum or minimum tag where it names the metric.

        For a named district, or in "by top salary", "the highest salary" is the schedule's maximum, not a ranking.
        """
        question, order_tokens = self.question, self.question.find_tokens("order")
        if not order_tokens:
            return
        preceding_token = self.get_token_before(mention, skip=("filler",))
        cue = question.get_token_before(preceding_token) if preceding_token.role else preceding_token
        is_secondary_order = preceding_token is not order_tokens[0] and (
            preceding_token.word == "top" or order_tokens[0].word != "top"
        )
        is_part_of_name = (
            preceding_token.role == "order" and preceding_token.word in TOP_WORDS and cue.word not in ("and", "or")
        )
        superlative: Token | None
        is_possessive = cue.role == "district" or cue.word in ("its", "their")
        if is_part_of_name and (is_secondary_order or is_possessive or cue.role in ("by", "comparative", "statistic")):
            superlative = preceding_token
        elif self.districts:
            is_compared = question.has_role(*COMPARISON_ROLES, "standing")
            is_among_peers = question.has_role("peers") and (self.subjects.is_about_peers or not is_compared)
            has_interrogative = question.has_role("which") and order_tokens[0].word != "top"
            is_ranking = is_among_peers or has_interrogative or question.has_role("limit", "rank")
            superlative = None if is_ranking else order_tokens[0]
        else:
            superlative = (
                order_tokens[0]
                if question.has_role("statistic", "count") and not question.has_role("which", "limit")
                else None
            )
        if (
            superlative is None
            and is_part_of_name
            and not self.districts
            and question.tokens[mention.first_index].word == "salary"
        ):
            # "The highest salary in the state" is both: a ranking, by each schedule's maximum.
            mention.tags = self._extend_tags(mention, "maximum") or mention.tags
        elif superlative and (
            tags := self._extend_tags(mention, "maximum" if superlative.value == "desc" else "minimum")
        ):
            mention.tags, superlative.role = tags, "used"

    def _expand_salary_range(self) -> None:
        """Expand a district's "salary range" into mentions of its minimum and maximum."""
        cue = next((token for token in self.question.find_tokens("statistic") if token.value == "range"), None)
        if (
            cue
            and self.districts
            and len(self.mentions) == 1
            and (minimum_tags := self._extend_tags(self.mentions[0], "minimum"))
        ):
            [mention], cue.role = self.mentions, "used"
            maximum_tags = self._extend_tags(mention, "maximum") or minimum_tags
            mention.metric = select_metric_by_tags(minimum_tags, self.lexicon)
            self.mentions.append(
                MetricMention(
                    mention.first_index, mention.last_index, metric=select_metric_by_tags(maximum_tags, self.lexicon)
                )
            )

    def _add_baseline_mention(self) -> None:
        """Add the default degree as the baseline of "How much more does a master's get in Alton?"."""
        question = self.question
        has_single_subject = len(self.districts) == len(self.mentions) == 1 and not self.subjects.is_inherited
        if (
            has_single_subject
            and question.has_role("comparative")
            and not (question.has_word("than") or question.has_role("year", "state", "peers"))
        ):
            [mention] = self.mentions
            for facet, tag in mention.tags.items():
                other = select_metric_by_tags(mention.tags | {facet: self.lexicon.get_default_tag(tag)}, self.lexicon)
                if other and other is not mention.metric and len(self.mentions) == 1:
                    self.mentions.append(MetricMention(mention.first_index, mention.last_index, metric=other))

    def _extend_tags(self, mention: MetricMention, word: str) -> dict[str, str] | None:
        """Return `mention.tags` plus the tag for `word`, or None if no metric has all of those tags."""
        if not mention.tags or not (tag := self.lexicon.find_tag(word)):
            return None
        facet = self.lexicon.facet_by_tag[tag]
        tags = mention.tags | {facet: tag}
        return tags if facet not in mention.tags and find_candidate_metrics(tags, self.lexicon) else None


def _find_dismissal_tokens(token: Token, question: ParsedQuestion, was_filtered: bool) -> list[Token]:
    cue, noun = question.get_token_before(token), question.get_token_after(token)
    while cue.word in ("a", "the", "that", "about"):
        cue = question.get_token_before(cue)
    has_condition_noun = noun.stem in CONDITION_NOUNS and noun.clause_index == token.clause_index
    if has_condition_noun:
        is_dismissed = cue.role in ("except", "not") and (was_filtered or token.role == "metric")
    elif token.role == "metric":
        is_any = cue.word in ("any", "all", "every", "whatever")
        is_dismissed = cue.value == "dismiss" or (was_filtered and (cue.role == "except" or is_any))
    else:
        is_dismissed = cue.value == "dismiss" and was_filtered
    if not is_dismissed or cue.clause_index != token.clause_index:
        return []
    return [cue, token, noun] if has_condition_noun else [cue, token]
