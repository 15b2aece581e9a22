"""Detection of what each column of a chat log holds, from its name and from a sample of the rows."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from conversations.encoding.text import to_text
from conversations.exceptions import InvalidInputError
from conversations.parsers.messages.parser import detect_role

_ID = r"(id|uuid|guid|key|number|no|num|nr|ref|reference)"
_USER = r"(user|end_?user|human|customer|client|visitor|caller|guest)"
_AGENT = r"(assistant|bot|chatbot|ai|agent|llm|gpt)"
_TEXT = r"(message|msg|text|content|utterance|said|says|turn)"
# For each field, the patterns of its column's normalized name, best first.
_PATTERNS_BY_FIELD = {
    "conversation": (
        rf"(conversation|convo?)(_?{_ID})?",
        rf"(\w+_)?(conversation|convo?|session|thread|chat|dialog|dialogue)_?{_ID}|session|thread|chat|dialog|dialogue",
        rf"(\w+_)?(ticket|case|interaction|transcript|room)_?{_ID}|ticket",
    ),
    "role": (
        r"role",
        r"(sender|speaker|author|actor|participant|message|user)_(role|type)",
        r"sender|speaker|author|actor|participant|from|who|sent_by|party",
        r"direction|type|source",
    ),
    "text": (
        r"content|parts",
        r"text|body|utterance|(message|msg|chat)_(text|content|body)",
        r"message|msg",
        r"value|transcript|comment",
    ),
    "question": (
        rf"(last_)?{_USER}_({_TEXT}|input|query|question|prompt|request)",
        r"(input|question|prompt|query|request|instruction)(_text|_message)?",
        r"message|text|utterance",
        rf"(last_)?{_USER}",
    ),
    "reply": (
        rf"(last_)?({_AGENT}|model)_({_TEXT}|response|reply|answer|output)",
        r"(actual_|final_|generated_)?(response|reply|answer|output|completion)(_text|_message)?",
        rf"(last_)?{_AGENT}",
    ),
    "time": (
        r"timestamp|created(_?at|_on|_time|_date)?|create_time|sent(_?at|_time)|date_?time|ts",
        r"(message|event|request|start|log)_(time|timestamp|date)|time_stamp|(started|logged|received)_at",
        r"time",
    ),
    "date": (r"date|day",),
    "sequence": (r"(turn|message|msg)_(index|idx|number|no|num|order)|seq|sequence(_number)?", r"turn|position|index"),
    "end_user": (rf"{_USER}_?(id|uuid)",),
    "system": (r"system_(prompt|message)",),
}
FIELD_NAMES = tuple(_PATTERNS_BY_FIELD)
ROLE_NAMES = ("user", "assistant", "staff", "system", "tool", "skip")
_ROLES_BY_LABEL = {
    **dict.fromkeys(["end_user", "enduser", "caller", "guest", "contact", "inbound", "incoming", "in"], "user"),
    **dict.fromkeys(["ai_agent", "virtual_agent", "ai_assistant", "llm", "outbound", "outgoing", "out"], "assistant"),
    **dict.fromkeys(["staff", "operator", "human_agent", "live_agent", "admin"], "staff"),
}
_ID_NAME = re.compile(rf"(\w+_)?{_ID}")
# IDs that repeat across rows, but never stand for a conversation.
_OTHER_ID_NAME = re.compile(
    rf"(\w+_)?({_USER}|{_AGENT}|message|msg|turn|step|request|response|trace|span|run|parent|tool|tool_call|tool_use"
    rf"|model|prompt|sender|author|org|tenant|project|account|workspace|app|item)_{_ID}"
)


@dataclass(frozen=True)
class LogOptions:
    """The user's choices where a log is ambiguous. A column name of "" means that the log has no such column."""

    columns_by_field: Mapping[str, str] = field(default_factory=dict)
    roles_by_label: Mapping[str, str] = field(default_factory=dict)
    # "dmy" or "mdy", or "" to infer it from the dates.
    date_order: str = ""

    def find_role(self, label: Any) -> str:
        """Return the item of `ROLE_NAMES` that `label` stands for, or ""."""
        name = normalize_name(to_text(label)[:100])
        chosen_roles = (role for key, role in self.roles_by_label.items() if normalize_name(key) == name)
        return next(chosen_roles, "") or _ROLES_BY_LABEL.get(name) or detect_role({"role": label})

    def list_columns(self, field_name: str, names: Iterable[str]) -> list[str]:
        """Return the items of `names` that may hold `field_name`, best first."""
        if (chosen_name := self.columns_by_field.get(field_name)) is not None:
            return [name for name in names if chosen_name and normalize_name(name) == normalize_name(chosen_name)]
        ranked_names = [(rank, name) for name in names if (rank := _rank_name(field_name, name)) is not None]
        return [name for _, name in sorted(ranked_names, key=lambda ranked_name: ranked_name[0])]

    def score_header(self, names: list[str]) -> int:
        """Return how many fields `names` has, or 0 if they are not enough for a message or an exchange."""
        columns = {name: self.list_columns(name, names) for name in FIELD_NAMES}
        has_message = columns["role"] and columns["text"]
        has_exchange = columns["question"] and columns["reply"]
        return sum(map(bool, columns.values())) if has_message or has_exchange else 0


@lru_cache(maxsize=4096)
def normalize_name(name: str) -> str:
    """Return `name` in snake case, without a unit in brackets: `sentAt (UTC)` becomes `sent_at`."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", re.sub(r"(?<=\S)\s?\([^()]*\)\s*$", "", name[:200]))
    return "_".join(re.findall(r"[^\W_]+", name.casefold())).removesuffix("_utc")


@lru_cache(maxsize=4096)
def _rank_name(field_name: str, name: str) -> int | None:
    patterns = enumerate(_PATTERNS_BY_FIELD[field_name])
    return next((rank for rank, pattern in patterns if re.fullmatch(pattern, normalize_name(name))), None)


def get_cell(row: dict[str, Any], column: str | None) -> str:
    return to_text(row.get(column)).strip() if column else ""


def list_names(rows: Iterable[dict[str, Any]]) -> list[str]:
    return list({name: None for row in rows for name in row})


def find_conversation_id(record: dict[str, Any], options: LogOptions) -> str:
    names = options.list_columns("conversation", [name for name in record if type(record[name]) in (str, int)])
    return next(filter(None, (get_cell(record, name) for name in names)), "")


def has_several_conversations(messages: list[Any], options: LogOptions) -> bool:
    """Return whether a list of messages is rows of a chat log, and not one transcript."""
    rows = [message for message in messages if isinstance(message, dict)]
    names = list_names(rows)
    if any(len(_list_values(rows, name)) > 1 for name in options.list_columns("conversation", names)):
        return True
    id_names = [name for name in names if _is_id_name(name)]
    return any(_separates_dialogues(rows, name, "role", options) for name in id_names)


def detect_columns(rows: list[dict[str, Any]], options: LogOptions) -> tuple[dict[str, str], list[str]]:
    """Return the column name of each field that the log has, and notes on what was inferred.

    The fields include either `role` and `text`, or `question` and `reply`.
    """
    names = list_names(rows)
    for field_name, chosen_name in options.columns_by_field.items():
        if chosen_name and not options.list_columns(field_name, names):
            raise InvalidInputError(f"has no column {chosen_name!r}; its columns are {_format_names(names)}")
    role_names = options.list_columns("role", names)
    role_column = max(role_names, key=lambda name: _count_roles(rows, name, options), default="")
    is_exchange = bool(options.list_columns("question", names) and options.list_columns("reply", names))
    if is_exchange and options.list_columns("text", names) and role_column:
        is_exchange = "role" not in options.columns_by_field and _count_roles(rows, role_column, options)[0] < 2
    columns = {} if is_exchange else {"role": role_column}
    content_fields = ("question", "reply", "system") if is_exchange else ("text",)
    for field_name in (*content_fields, "conversation", "time", "date", "sequence", "end_user"):
        unused_names = [name for name in names if name not in columns.values()]
        if name := _select_column(field_name, rows, options.list_columns(field_name, unused_names)):
            columns[field_name] = name
    for field_name in ("question", "reply") if is_exchange else ("text",):
        if field_name not in columns:
            raise InvalidInputError(
                f"no column holds the {field_name}; name one with --column {field_name}=NAME. "
                f"The columns are {_format_names(names)}"
            )
    if "conversation" in columns or "conversation" in options.columns_by_field:
        return columns, []
    if name := _infer_conversation_column(
        rows, [name for name in names if name not in columns.values()], columns, options
    ):
        return columns | {"conversation": name}, [f"rows were grouped into conversations by the column {name!r}"]
    grouping = "each row is a conversation" if is_exchange else "all rows are one conversation"
    return columns, [f"no column names the conversation, so {grouping}; --column conversation=NAME chooses one"]


def _select_column(field_name: str, rows: list[dict[str, Any]], names: list[str]) -> str:
    names = [name for name in names if _list_values(rows, name)]
    if field_name in ("sequence", "end_user") or len(names) < 2:
        return names[0] if names else ""
    # In JSON, messages of different formats keep their content under different keys.
    if field_name == "text" and any(isinstance(row.get(name), list | dict) for row in rows for name in names):
        return names[0]
    for name in names[1:]:
        pairs = {(get_cell(row, names[0]), get_cell(row, name)) for row in rows}
        if field_name == "conversation":
            is_equivalent = len(pairs) == len(dict(pairs)) == len({second for _, second in pairs})
        else:
            is_equivalent = all(first == second for first, second in pairs)
        if _rank_name(field_name, name) == _rank_name(field_name, names[0]) and not is_equivalent:
            raise InvalidInputError(
                f"the columns {names[0]!r} and {name!r} could both hold the {field_name}; "
                f"choose one with --column {field_name}=NAME"
            )
    return names[0]


def _infer_conversation_column(
    rows: list[dict[str, Any]], names: list[str], columns: dict[str, str], options: LogOptions
) -> str:
    """Return the one ID column among `names` that groups `rows`, or "" if nothing suggests that any column does."""
    if "role" in columns:
        names = [name for name in names if not _OTHER_ID_NAME.fullmatch(normalize_name(name))]
        names += [columns["end_user"]] if "end_user" in columns else []
        candidates = [name for name in names if _separates_dialogues(rows, name, columns["role"], options)]
    else:
        candidates = [name for name in names if _is_id_name(name) and 1 < len(_list_values(rows, name)) < len(rows)]
    if len(id_names := list(filter(_is_id_name, candidates))) == 1:
        return id_names[0]
    if candidates:
        raise InvalidInputError(
            f"cannot tell which column names the conversation; it could be {_format_names(candidates)}. "
            "Choose one with --column conversation=NAME, or none with --column conversation="
        )
    return ""


def _is_id_name(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(normalize_name(name))) and not _OTHER_ID_NAME.fullmatch(normalize_name(name))


def _separates_dialogues(rows: list[dict[str, Any]], name: str, role_column: str, options: LogOptions) -> bool:
    """Return whether the column `name` has several values, and most rows share theirs with a question and a reply."""
    roles_by_value = defaultdict(list)
    for row in rows:
        if value := get_cell(row, name):
            roles_by_value[value].append(options.find_role(row.get(role_column)))
    dialogues = [roles for roles in roles_by_value.values() if "user" in roles and "assistant" in roles]
    return len(roles_by_value) > 1 and 2 * sum(map(len, dialogues)) > len(rows)


def _count_roles(rows: list[dict[str, Any]], name: str, options: LogOptions) -> tuple[int, int]:
    """Return how many of the two parties the column `name` names, and in how many rows it holds a known role."""
    roles = [role for row in rows if (role := options.find_role(row.get(name)))]
    return len({"user", "assistant"}.intersection(roles)), len(roles)


def _list_values(rows: list[dict[str, Any]], name: str) -> set[str]:
    return {get_cell(row, name) for row in rows} - {""}


def _format_names(names: list[str]) -> str:
    return ", ".join(repr(name[:60]) for name in names[:20])
