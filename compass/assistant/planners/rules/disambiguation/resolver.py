"""Step 2: remove the background, and disambiguate each word and number by its neighbors."""

from compass.assistant.planners.rules.disambiguation.numbers import classify_numbers
from compass.assistant.planners.rules.disambiguation.question import ParsedQuestion
from compass.assistant.planners.rules.disambiguation.rules import RULES
from compass.assistant.planners.rules.lexing.lexicon import Lexicon
from compass.assistant.planners.rules.lexing.tokens import Token


def disambiguate_tokens(tokens: list[Token], lexicon: Lexicon) -> ParsedQuestion:
    question = ParsedQuestion(tokens, lexicon)
    for rule in RULES:
        for token in question.tokens:
            rule(token, question)
    classify_numbers(question)
    return question
