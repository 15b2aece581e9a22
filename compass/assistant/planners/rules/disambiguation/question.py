"""Separate a tagged question from its background clauses, and provide token lookups for the later steps."""

from itertools import groupby, pairwise
from typing import Any

from compass.assistant.planners.rules.lexing.lexicon import Lexicon
from compass.assistant.planners.rules.lexing.roles import CONTENT_ROLES, NON_CONTENT_ROLES, TokenRole, TokenRoles
from compass.assistant.planners.rules.lexing.tokens import Token

CLAUSE_OPENING_WORDS = ("so", "and", "but", "hi", "hey", "ok", "well", "because")
BACKGROUND_SUBJECT_WORDS = frozenset(
    ["i", "im", "ive", "my", "we", "our", "weve", "were", "she", "he", "shes", "hes", "as", "someone", "its", "this"]
)
REQUEST_WORDS = frozenset(
    """what whats which how hows whether know wondering wonder tell need needs want wants curious looking find asked
    asking give show like love check figure list compare comparing meant mean rank see interested
    confirm""".split()  # noqa: SIM905
)
DOCUMENT_NOUNS = frozenset(
    """story piece article report paper project column presentation thesis memo graphic infographic chart slide deck
    flyer flier handout brochure newsletter podcast briefing blog post sidebar speech survey study spreadsheet
    dashboard assignment dissertation proposal""".split()  # noqa: SIM905
)
REPORTED_UNUSED_ROLES = (
    "district",
    "unknown",
    "metric",
    "value",
    "number",
    "beyond",
    "place",
    "year",
    "order",
    "statistic",
)
FIRST_PERSON_BIGRAMS = frozenset([("pay", "me"), ("i", "make"), ("i", "earn"), ("i", "get")])
SIZE_SUPERLATIVES = ("largest", "biggest", "smallest")
# Nouns that a condition usually modifies: "rural districts", "music teachers".
HEAD_NOUNS = frozenset(["district", "teacher", "school", "one", "educator"])


class ParsedQuestion:
    """A tagged question without its background.

    `tokens` are those of the request. `unused_words` is the raw background text that the answer reports as unused.
    """

    def __init__(self, tokens: list[Token], lexicon: Lexicon) -> None:
        self.lexicon = lexicon
        self.unused_words = [token.raw_text for token in tokens if token.role == "aside"]
        clauses = [list(clause) for _, clause in groupby(tokens, key=lambda token: token.clause_index)]
        clauses = [part for clause in clauses for part in _split_before_request(clause)]
        request_clauses = [clause for clause in clauses if not _is_background(clause)]
        if not any(token.role not in (*NON_CONTENT_ROLES, "unknown") for clause in request_clauses for token in clause):
            request_clauses = clauses
        elif _refers_to_background([token for clause in request_clauses for token in clause]):
            request_clauses += [
                clause for clause in clauses if any(other.role in ("number", "year", "value") for other in clause)
            ]
        request_tokens = [token for clause in request_clauses for token in clause]
        self.background_tokens = [token for token in tokens if token not in request_tokens]
        self.tokens = [
            token for token in tokens if token in request_tokens or self._retain_background_token(token, request_tokens)
        ]

        self.words = {part for token in self.tokens for part in (token.word, token.last_token.word)}
        self.has_plural_subject = "districts" in self.words or "ones" in self.words

    def _retain_background_token(self, token: Token, request_tokens: list[Token]) -> bool:
        """Return whether background `token` supplies something that `request_tokens` lack.

        For example, the degree in "I have a master's. What would Peoria pay me?" is retained. A discarded token with a
        role in `REPORTED_UNUSED_ROLES` is appended to `unused_words`.
        """
        roles = {other.role for other in request_tokens}
        following_tokens = [other for other in self.background_tokens if 0 <= other.start - token.end < 2]
        precedes_year_unit = any(other.stem in ("year", "yr") for other in following_tokens)
        if token.role == "district":
            is_retained = "district" not in roles or bool(roles & {"versus", "those", "comparative", "compare"})
        elif token.role == "year" and any(other.word in ("then", "did", "was") for other in request_tokens):
            is_retained = "year" not in roles and token.value != "newest"
        elif token.role == "tag":
            is_retained = "metric" not in roles or "tag" in roles
        elif token.role == "place":
            is_retained = any(other.word == "there" for other in request_tokens) and not roles & {"district", "place"}
        elif token.role == "beyond" or (token.role in ("number", "ordinal") and precedes_year_unit):
            # "I have a PhD. What would Peoria pay me?" must not be answered with the default degree.
            bigrams = set(pairwise(other.word for other in request_tokens))
            is_retained = (
                bool(bigrams & FIRST_PERSON_BIGRAMS) and sum(other.role == "tag" for other in request_tokens) < 2
            )
        elif token.role == "order":
            is_retained = bool(roles & {"number", "rank"}) and not roles & {"order", "district", "count", "compare"}
        elif token.role == "value" and any(other.word == "districts" for other in following_tokens):
            is_retained = not roles & {"value", "district", "state"}
        else:
            is_retained = token.role in ("metric", "year", "value") and not roles & {
                "metric",
                "tag",
                "value",
                token.role,
            }
        if not is_retained and token.role in REPORTED_UNUSED_ROLES:
            self.unused_words.append(token.raw_text)
        return is_retained

    def find_tokens(self, *roles: TokenRole) -> list[Token]:
        return [token for token in self.tokens if token.role in roles]

    def has_role(self, *roles: TokenRole) -> bool:
        return any(token.role in roles for token in self.tokens)

    def get_values(self, role: TokenRole) -> tuple[Any, ...]:
        return tuple(dict.fromkeys(token.value for token in self.find_tokens(role)))

    def has_word(self, *words: str) -> bool:
        return any(token.word in words for token in self.tokens)

    def is_in_content_clause(self, token: Token) -> bool:
        """Return whether the clause of `token` has a token with one of `CONTENT_ROLES`, and so is not just a remark."""
        return any(other.clause_index == token.clause_index for other in self.find_tokens(*CONTENT_ROLES))

    def mark_used(self, *roles: TokenRole) -> None:
        for token in self.find_tokens(*roles):
            token.role = "used"

    def mark_unsupported(self, *roles: TokenRole) -> None:
        for token in self.find_tokens(*roles):
            token.role = "misfit"

    def consume_negation(self, token: Token) -> bool:
        """Return whether `token` is negated, and mark the negating word as consumed.

        Negation extends across "or": "no merit pay or severance" negates both.
        """
        cue = self.get_token_before(token, skip=("filler", "reported", "used", "it"))
        if cue.role == "metric" and token.role == "value":
            return self.consume_negation(cue)
        if cue.role == "value" and token.role == "value" and cue.value[0][0] == token.value[0][0]:
            return self.consume_negation(cue)
        if cue.role == "or":
            other = self.get_token_before(cue, skip=("filler",))
            is_negated = other.role in ("value", "metric") and self.consume_negation(other)
        else:
            is_negated = cue.role in ("not", "except", "negated") and cue.clause_index == token.clause_index
        if is_negated:
            cue.role = "negated"
        return is_negated

    @property
    def has_both_sort_orders(self) -> bool:
        return {token.value for token in self.find_tokens("order") if token.word != "top"} == {"asc", "desc"}

    def get_token_before(self, token: Token, *, skip: TokenRoles = (), max_skipped: int | None = None) -> Token:
        return self._find_neighbor(token, -1, skip, max_skipped)

    def get_token_after(self, token: Token, *, skip: TokenRoles = (), max_skipped: int | None = None) -> Token:
        return self._find_neighbor(token, 1, skip, max_skipped)

    def _find_neighbor(self, token: Token, step: int, skip: TokenRoles, max_skipped: int | None) -> Token:
        """Return the next token in direction `step`, skipping up to `max_skipped` tokens with a role in `skip`.

        Beyond either end of the question, return an empty sentinel token.
        """
        if token in self.tokens:
            for skipped_count, other in enumerate(self.tokens[self.tokens.index(token) :: step][1:]):
                if other.role not in skip or skipped_count == max_skipped:
                    return other
        return Token(word="", raw_text="", start=0, end=0, sentence_index=-1, clause_index=-1)


def _refers_to_background(request_tokens: list[Token]) -> bool:
    """Return whether the request takes a condition from the background.

    Example: "We have 500-999 students. What is the median in that bracket?"
    """
    has_demonstrative = any(token.word in ("that", "those", "same", "such") for token in request_tokens)
    return has_demonstrative and not any(token.role == "district" for token in request_tokens)


def _split_before_request(clause: list[Token]) -> list[list[Token]]:
    """Split a clause such as "I am moving to Peoria and wonder what it pays" into background and request."""
    if _starts_with_background_subject(clause):
        for index, token in enumerate(clause):
            if token.word in REQUEST_WORDS or token.role in ("which", "count"):
                # Do not separate "don't" from its verb in "I don't need Alton".
                is_indivisible = not index or (clause[index - 1].role == "not" and token.stem in ("need", "want"))
                return [clause] if is_indivisible else [clause[:index], clause[index:]]
    return [clause]


def _starts_with_background_subject(clause: list[Token]) -> bool:
    """Return whether `clause` starts with one of `BACKGROUND_SUBJECT_WORDS`.

    Year tokens are skipped, so "this is for a story" matches and "this year" does not.
    """
    words = (token.word for token in clause if token.word not in CLAUSE_OPENING_WORDS and token.role != "year")
    return next(words, "") in BACKGROUND_SUBJECT_WORDS


def _is_background(clause: list[Token]) -> bool:
    if any(token.word in REQUEST_WORDS or token.role in ("which", "count", "follow") for token in clause):
        return False
    if (
        len(clause) > 2
        and clause[0].word == "for"
        and any(token.last_token.word in DOCUMENT_NOUNS for token in clause[:4])
    ):
        return not any(token.role in ("number", "order", "statistic") for token in clause)
    is_personal = _starts_with_background_subject(clause) or (len(clause) > 1 and clause[-1].word == "here")
    return is_personal and not any(token.role in ("compare", "bound", "between") for token in clause)
