"""Register checks, parse them from mappings such as `{contains: Tuesday, turn: 2}`, and run them."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cache, cached_property
from inspect import get_annotations
from typing import Annotated, Any, Literal, TypeVar

from django.core.exceptions import ImproperlyConfigured
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveInt,
    TypeAdapter,
    ValidationError,
)

from conversations.encoding.text import Sanitized
from conversations.exceptions import format_validation_error
from evaluation.checks.dialogue import Dialogue, Exchange
from evaluation.checks.results import CheckResult, Evaluator, Result, select_worst_result

logger = logging.getLogger(__name__)

MAX_CHECKS = 200
Tag = Annotated[str, Field(max_length=60), Sanitized, AfterValidator(lambda tag: "_".join(tag.lower().split()))]
# The settings of a check that takes none: its bare name is parsed as `{name: true}`.
NoSettings = Literal[True]
CheckFunction = TypeVar("CheckFunction", bound=Callable[[Any, Exchange], CheckResult])


class CheckSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True, coerce_numbers_to_str=True)


def build_shorthand_validator(key: str) -> BeforeValidator:
    """Build a validator that expands a scalar to `{key: value}`, and `true` to the default settings.

    For example, `tool_called: search` becomes `tool_called: {name: search}`.
    """
    return BeforeValidator(lambda value: {} if value is True else value if isinstance(value, dict) else {key: value})


@dataclass(frozen=True)
class CheckDefinition:
    function: Callable[[Any, Exchange], CheckResult]
    evaluator: str
    dimension: str
    stage: str
    default_turn: str

    @cached_property
    def settings_adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(next(iter(get_annotations(self.function).values())))


CHECK_REGISTRY: dict[str, CheckDefinition] = {}


def register_check(
    name: str,
    *,
    dimension: str = "",
    stage: str = "",
    evaluator: str = Evaluator.DETERMINISTIC,
    default_turn: str = "last",
) -> Callable[[CheckFunction], CheckFunction]:
    """Register the decorated function as the check `name`, which users write in their configuration.

    The annotation of the function's first parameter defines the check's settings.
    """

    def register(function: CheckFunction) -> CheckFunction:
        if name in CHECK_REGISTRY:
            raise ImproperlyConfigured(f"A check named {name} is already registered")
        CHECK_REGISTRY[name] = CheckDefinition(function, evaluator, dimension, stage, default_turn)
        return function

    return register


class CheckOptions(CheckSettings):
    dimension: Tag = ""
    stage: Tag = ""
    turn: PositiveInt | Literal["last", "any", "every"] | None = None


@dataclass(frozen=True)
class Check:
    """A parsed check: its registered name, its validated settings, and the options common to all checks."""

    name: str
    raw_settings: Any
    settings: Any
    options: CheckOptions

    @classmethod
    def from_config(cls, config: Any) -> "Check":
        """Parse one check from a name or a mapping. Raise ValueError if `config` is invalid."""
        config = {config: True} if isinstance(config, str) else config
        if not isinstance(config, dict):
            raise ValueError("a check is a mapping, such as {contains: Tuesday}")
        names = [str(key) for key in config if key not in CheckOptions.model_fields]
        for name in names:
            if name not in CHECK_REGISTRY:
                suggestions = get_close_matches(name, CHECK_REGISTRY, n=1) or sorted(CHECK_REGISTRY)
                raise ValueError(f"there is no check named {name[:60]}; try {', '.join(suggestions)}")
        if len(names) != 1:
            raise ValueError(f"each item names exactly one check, but this names {len(names)}")
        if config[name := names[0]] is None:
            raise ValueError(f"{name} has no value; give it one, or write the name with no colon if it takes none")
        try:
            options = CheckOptions.model_validate({key: value for key, value in config.items() if key != name})
            return cls(name, config[name], CHECK_REGISTRY[name].settings_adapter.validate_python(config[name]), options)
        except ValidationError as error:
            raise ValueError(f"{name}: {format_validation_error(error)}") from None

    @property
    def definition(self) -> CheckDefinition:
        return CHECK_REGISTRY[self.name]

    @property
    def needs_trace(self) -> bool:
        return self.definition.evaluator == Evaluator.SPAN or self.name in ("figures", "no_finding", "no_prompt_leak")

    def evaluate_turn(self, exchange: Exchange, dimension: str = "", stage: str = "") -> CheckResult:
        """Run the check on `exchange`.

        The check's options override the case's or criterion's `dimension` and `stage`.
        """
        try:
            check_result = self.definition.function(self._resolve_settings(exchange.dialogue), exchange)
            reads_reply = self.definition.evaluator != Evaluator.SPAN
            if check_result.result == Result.FAIL and reads_reply and (gap := exchange.uncertain_reply_gap):
                check_result = CheckResult(Result.ERROR, check_result.expected, gap)
        except Exception as error:
            logger.exception("check %s raised an exception", self.name)
            check_result = CheckResult(
                Result.ERROR, f"{self.name} to be checked", f"the check broke ({type(error).__name__})"
            )
        return self._apply_labels(check_result, dimension, stage)

    def evaluate_conversation(self, dialogue: Dialogue, dimension: str = "", stage: str = "") -> CheckResult:
        """Run the check on the turns that its `turn` option selects, and return the deciding result."""
        turn, replies = self.options.turn or self.definition.default_turn, dialogue.replies
        if turn == "all":
            return self.evaluate_turn(dialogue.merged_exchange, dimension, stage)
        if turn in ("any", "every"):
            exchanges = dialogue.exchanges if self.definition.evaluator == Evaluator.SPAN else replies
        else:
            exchanges = replies[turn - 1 : turn] if isinstance(turn, int) else replies[-1:]
        if not exchanges:
            no_reply_result = CheckResult(
                Result.FAIL, f"a reply to check for {self.name}", "there was none", is_vacuous=True
            )
            return self._apply_labels(no_reply_result, dimension, stage)
        check_results = [self.evaluate_turn(exchange, dimension, stage) for exchange in exchanges]
        check_results = [check_result for check_result in check_results if not check_result.is_vacuous] or check_results
        if turn == "any":
            check_results = [
                check_result for check_result in check_results if check_result.result != Result.FAIL
            ] or check_results
            check_results = [
                check_result for check_result in check_results if check_result.result == Result.PASS
            ] or check_results
            if len(check_results) > 1 and check_results[0].result == Result.FAIL:
                return replace(check_results[-1], actual=f"none of the {len(exchanges)} turns did")
        return select_worst_result(check_results)

    def _resolve_settings(self, dialogue: Dialogue) -> Any:
        """Return the settings with personal data replaced by the same placeholders as in a redacted `dialogue`."""
        if dialogue.redact and (redacted := dialogue.redact(self.raw_settings)) != self.raw_settings:
            is_pattern = self.name in ("matches", "not_matches") or "$matches" in str(self.raw_settings)
            return self.settings if is_pattern else self.definition.settings_adapter.validate_python(redacted)
        return self.settings

    def _apply_labels(self, check_result: CheckResult, dimension: str, stage: str) -> CheckResult:
        check_result.check = self.name
        check_result.dimension = self.options.dimension or dimension or self.definition.dimension
        check_result.stage = self.options.stage or stage or check_result.stage or self.definition.stage
        return check_result


def parse_checks(configs: list[Any]) -> list[Check]:
    return [_parse_check_name(config) if isinstance(config, str) else Check.from_config(config) for config in configs]


# The default criteria and the guard use bare check names, which would otherwise be parsed on every turn.
_parse_check_name = cache(Check.from_config)


def _validate_config(config: Any) -> Any:
    Check.from_config(config)
    return config


# Checks are validated on input and stored exactly as configured.
CheckConfigs = Annotated[
    list[Annotated[Any, Sanitized, AfterValidator(_validate_config)]],
    Field(max_length=MAX_CHECKS),
    BeforeValidator(lambda value: [value] if isinstance(value, dict | str) else value),
]
