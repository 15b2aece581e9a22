"""Determine the subject of a question: named districts, districts from an earlier turn, or a population."""

import math

from compass.assistant.names import District
from compass.assistant.plan import POPULATION_KINDS, Plan, PlanKind
from compass.assistant.planners.rules.analysis.mentions import MetricMention
from compass.assistant.planners.rules.context import FollowUpContext, select_by_ordinal
from compass.assistant.planners.rules.disambiguation.question import ParsedQuestion
from compass.assistant.planners.rules.lexing.lexicon import is_common_word
from compass.assistant.planners.rules.lexing.roles import TokenRoles

MAX_REFERENCED_ROWS = 25
RELATIONAL_ROLES: TokenRoles = ("versus", "standing", "peers", "reference", "comparative")


class SubjectAnalysis:
    def __init__(self, question: ParsedQuestion, context: FollowUpContext, mentions: list[MetricMention]) -> None:
        self.question, self.context, self.catalog = question, context, question.lexicon.catalog
        self.is_inherited = False
        self.excluded_names = self._consume_exclusions()
        self._reclassify_names(mentions)
        requests_selection = question.has_role("which") and (
            question.has_plural_subject or question.has_role("order", "reference")
        )
        self.requests_multiple_districts = self._is_district_count() or requests_selection or question.has_role("limit")
        requests_rows = self.requests_multiple_districts or (
            question.has_plural_subject and question.has_role("threshold")
        )
        self.is_about_peers = (
            question.has_role("peers") and requests_rows and not question.has_role("versus", "standing")
        )
        self._consume_references()
        self._mark_area_names()
        self.district_names = [token.value for token in question.find_tokens("district")]
        self.is_about_population = (
            self.requests_multiple_districts
            or question.has_plural_subject
            or question.has_role("order", "statistic", "state", "nation", "place", "value", "which")
        )
        # "Which is higher?" selects among the districts of the previous turn.
        self.is_choice = (
            question.has_role("which")
            and not question.has_role("limit", "place", "state", "value", "threshold")
            and (question.has_role("comparative") or not (question.has_plural_subject or question.has_word("district")))
        )

    @property
    def has_own_antecedent(self) -> bool:
        """Return whether "those" is defined in this question, as in "the top 5 among those with a sick leave bank"."""
        question, pronoun = self.question, self.question.find_tokens("those")[0]
        is_defined = question.get_token_after(pronoun).word in ("with", "that", "in") and not question.has_word(
            "only", "just"
        )
        return is_defined or any(
            other.start < pronoun.start and other.role in ("value", "threshold") for other in question.tokens
        )

    @property
    def refers_to_previous_district(self) -> bool:
        """Return whether the question compares something with the previous turn's district."""
        question = self.question
        first_name_offset = min((token.start for token in question.find_tokens("district")), default=math.inf)
        pronouns = [
            token
            for token in question.find_tokens("it")
            if token.start < first_name_offset or token.word in ("it", "that")
        ]
        is_relative = question.has_role(*RELATIONAL_ROLES) or (
            question.has_role("rank") and not question.has_plural_subject
        )
        return is_relative and bool(pronouns) and len(self.district_names) < 2

    def resolve_districts(self, previous_plan: Plan) -> tuple[str, ...]:
        question = self.question
        had_named_districts = previous_plan.kind not in POPULATION_KINDS or bool(previous_plan.peers)
        previous_ids = self._get_previous_district_ids(previous_plan, had_named_districts)
        explicit_districts = [*self._consume_ordinals(), *self.district_names]
        excluded_ids = {
            district.id for name in self.excluded_names for district in self._find_candidate_districts(name)
        }
        if (
            self.excluded_names
            and had_named_districts
            and (len(previous_ids) > 1 or (explicit_districts and excluded_ids.intersection(previous_ids)))
        ):
            self.excluded_names, self.is_inherited = (), True
            return (
                *(district_id for district_id in previous_ids if district_id not in excluded_ids),
                *explicit_districts,
            )
        if explicit_districts:
            has_comparison_target = (
                question.has_role("state", "statistic", "peers", "year") and not self.refers_to_previous_district
            )
            is_compared = (
                len(explicit_districts) == 1 and question.has_role(*RELATIONAL_ROLES) and not has_comparison_target
            )
            return tuple(
                dict.fromkeys([*(previous_ids if question.has_role("add") or is_compared else ()), *explicit_districts])
            )
        if (
            previous_ids
            and (had_named_districts or question.has_role("it"))
            and self._should_inherit_districts(previous_plan, len(previous_ids))
        ):
            self.is_inherited = True
            self.is_about_peers = self.is_about_peers or (
                previous_plan.kind in POPULATION_KINDS and bool(previous_plan.peers)
            )
            return previous_ids
        return self._resolve_referenced_rows(previous_plan)

    def resolve_scope_districts(self, previous_plan: Plan) -> tuple[str, ...]:
        """Return the districts that limit a population query. "Of those" after a top five means those five."""
        if previous_plan.kind not in POPULATION_KINDS:
            return ()
        is_truncated = previous_plan.kind == PlanKind.RANKING and (previous_plan.limit or not previous_plan.filters)
        is_statistic_of_rows = self.question.has_word("their") and self.question.has_role("statistic")
        refers_to_rows = is_statistic_of_rows or (
            self.question.has_role("those") and not self.question.has_word("only", "just")
        )
        # "That list in 2021-22" reruns the ranking.
        is_rerun = self.question.has_role("year") and any(
            token.last_token.word == "list"
            and self.question.get_token_before(token).word not in ("of", "on", "in", "from")
            for token in self.question.find_tokens("those")
        )
        return self.context.listed_ids if is_truncated and refers_to_rows and not is_rerun else previous_plan.districts

    def filter_metrics_by_coverage(self, keys: list[str]) -> list[str]:
        """Return the `keys` that cover the named states, districts and years.

        A criterion that none meets is skipped.
        """
        candidate_sets = [self._find_candidate_districts(name) for name in self.district_names]
        states = set(self.question.get_values("place"))
        years = {year for year in self.question.get_values("year") if "-" in year[1:]}
        keys = [key for key in keys if states <= set(self.catalog.get_states(key))] or keys
        keys = [
            key for key in keys if all(districts & self.catalog.get_universe(key) for districts in candidate_sets)
        ] or keys
        return [key for key in keys if years <= set(self.catalog.list_years(key))] or keys

    def _is_district_count(self) -> bool:
        """Return whether the question counts districts, unlike "how many personal days" or "how many years"."""
        question = self.question
        counted_tokens = map(question.get_token_after, question.find_tokens("count"))
        if all(token.role == "metric" or token.stem == "year" for token in counted_tokens):
            return False
        return (
            question.has_plural_subject
            or question.has_role("peers")
            or len(question.find_tokens("district")) <= len(question.find_tokens("reference"))
        )

    def _get_previous_district_ids(self, previous_plan: Plan, had_named_districts: bool) -> tuple[str, ...]:
        """Return the districts that the previous answer was about, or the single district that it returned."""
        question, listed_ids = self.question, self.context.listed_ids
        if not had_named_districts:
            return listed_ids[:1] if len(listed_ids) == 1 or previous_plan.limit == 1 else ()
        if len(previous_plan.districts) == 1 and (
            question.has_role("those") or (self.is_choice and question.has_word("which"))
        ):
            # Handle "Compare them" after two turns that each named one district.
            return tuple(dict.fromkeys([*self.context.previous_district_ids, *previous_plan.districts]))
        return previous_plan.districts

    def _resolve_referenced_rows(self, previous_plan: Plan) -> tuple[str, ...]:
        question, listed_ids = self.question, self.context.listed_ids
        if (
            (limits := question.get_values("limit"))
            and question.has_role("versus")
            and 1 < limits[0] <= len(listed_ids)
        ):
            # "Compare the first two."
            selects_last_rows = question.has_role("flip") or "asc" in question.get_values("order")
            question.mark_used("order", "flip")
            return listed_ids[-limits[0] :] if selects_last_rows else listed_ids[: limits[0]]
        refers_to_rows = question.has_role("those", "it") and not (
            self.is_about_population or question.has_role("threshold", "follow")
        )
        is_table = previous_plan.kind in (PlanKind.RANKING, PlanKind.LIST) and len(listed_ids) <= MAX_REFERENCED_ROWS
        self.is_inherited = is_table and refers_to_rows and question.has_role("tag", "metric", "change", "since")
        return listed_ids if self.is_inherited else ()

    def _should_inherit_districts(self, previous_plan: Plan, district_count: int) -> bool:
        question = self.question
        if (
            self.refers_to_previous_district
            or question.has_role("peers")
            or (question.has_role("versus", "standing") and not question.has_role("value"))
        ):
            return True
        if district_count > 1 and (question.has_role("those") or self.is_choice):
            return True
        if self.requests_multiple_districts or (
            question.has_role("state", "place") and previous_plan.kind != PlanKind.STANDING
        ):
            return False
        if question.has_role("it") or (previous_plan.kind == PlanKind.STANDING and question.has_role("statistic")):
            return True
        # After one district's salary, "And the highest?" means the maximum of its schedule.
        requests_district = (
            question.has_role("which", "value") or question.has_plural_subject or question.has_word("district")
        )
        is_superlative = question.has_role("order") and not requests_district
        return is_superlative or not (self.is_about_population or question.has_role("threshold"))

    def _consume_ordinals(self) -> list[str]:
        """Return the ids of the previous table's rows that "the second one" or "the lowest one" refers to."""
        question, previous_plan, district_ids = self.question, self.context.plan, []
        if self.requests_multiple_districts:
            return []
        if previous_plan and previous_plan.kind == PlanKind.RANKING and question.has_role("tag", "metric"):
            for token in question.find_tokens("order"):
                noun, is_first_row = question.get_token_after(token).word, token.value == previous_plan.order
                # After a top five, "the lowest paying district" is ambiguous: the fifth, or the last overall.
                if noun == "one" or (noun == "district" and is_first_row and question.has_word("does", "did")):
                    token.role, token.value = "ordinal", "1" if is_first_row else "-1"
        if question.has_role("which"):
            return []
        for token in question.find_tokens("ordinal"):
            is_rank = question.get_token_after(token).role == "order" and not token.raw_text.endswith(("'s", "’s"))
            if not is_rank and (district_id := select_by_ordinal(self.context.listed_ids, token)):
                district_ids.append(district_id)
                token.role = "used"
        return district_ids

    def _consume_exclusions(self) -> tuple[str, ...]:
        question, names = self.question, []
        for cue in question.find_tokens("except", "not"):
            token = question.get_token_after(cue, skip=("filler",))
            is_correction = cue.word == "no" or token.clause_index != cue.clause_index
            while token.role == "district" and not is_correction:
                names.append(token.value)
                link = question.get_token_after(token)
                cue.role = token.role = "used"
                if link.word in ("and", "or"):
                    token = question.get_token_after(link)
                elif cue.word == "not":
                    break  # In "not Alton, Pana", Pana is included.
                else:
                    token = link
        return tuple(names)

    def _reclassify_names(self, mentions: list[MetricMention]) -> None:
        """Reclassify doubtful district and unknown tokens.

        With all states loaded, most words match some district, so a lowercase name is accepted only if the metric
        covers that district.
        """
        question = self.question
        keys = [key for mention in mentions for key in mention.metric_keys] or list(self.catalog.metrics)[:1]
        for token in question.find_tokens("district"):
            candidates = self._find_candidate_districts(token.value)
            is_capitalized = (
                token.raw_text[0].isupper() and question.get_token_before(token).sentence_index == token.sentence_index
            )
            if not is_capitalized and not any(candidates & self.catalog.get_universe(key) for key in keys):
                token.role = "unknown"
        if question.has_role("district", "count", "order", "which", "statistic"):
            return
        for token in question.find_tokens("unknown"):
            before = question.get_token_before(token)
            follows_location_cue = before.word in ("in", "at", "does", "did") or before.role in ("follow", "versus")
            is_capitalized = token.raw_text[0].isupper() and before.sentence_index == token.sentence_index
            if (
                (follows_location_cue and not is_common_word(token.word))
                or is_capitalized
                or self.catalog.name_index.find_matches(token.raw_text)
            ):
                token.role, token.value = "district", token.raw_text
                return

    def _consume_references(self) -> None:
        """Convert a reference to a threshold if it filters a population.

        Peoria is a threshold in "which pay more than Peoria", but not in "does Alton pay more than Peoria".
        """
        question, previous_ids = self.question, self.context.plan.districts if self.context.plan else ()
        if not (self.requests_multiple_districts or question.has_plural_subject):
            return
        for token in question.find_tokens("reference"):
            threshold, target = token.value
            if threshold.than == "it" and self.is_about_peers and question.has_role("district"):
                threshold.than = question.find_tokens("district")[0].value
            if threshold.than == "it" and len(previous_ids) != 1:
                token.role = "misfit"
            elif self.is_about_peers or all(other is target for other in question.find_tokens("district")):
                threshold.than = previous_ids[0] if threshold.than == "it" else threshold.than
                token.role, token.value, target.role = "threshold", [threshold], "used"

    def _mark_area_names(self) -> None:
        """Mark a name that denotes an area ("the top 5 in Cook County"), although a district has that name."""
        question = self.question
        name_tokens, limit_tokens = question.find_tokens("district"), question.find_tokens("limit")
        requests_best_district = question.has_word("district") and question.has_role("order")
        is_plural = question.has_role("limit", "count") or question.has_plural_subject or requests_best_district
        if limit_tokens and any(
            question.get_token_before(name).word in ("is", "does") and name.start < limit_tokens[0].start
            for name in name_tokens
        ):
            limit_tokens[0].role = "rank"  # "Is Peoria in the top 100?" requests its rank.
        is_relative = question.has_role("rank", "standing", "versus", "peers")
        if self.requests_multiple_districts and is_plural and not is_relative and len(name_tokens) == 1:
            if name_tokens[0] in question.background_tokens:
                name_tokens[0].role = "used"
                question.unused_words.append(name_tokens[0].raw_text)
            else:
                name_tokens[0].role = "misfit"

    def _find_candidate_districts(self, name: str) -> set[District]:
        name_index = self.catalog.name_index
        return {match.district for match in name_index.find_matches(name) or name_index.find_fuzzy_matches(name)}
