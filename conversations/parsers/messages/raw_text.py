"""Structure that a prompt or a completion holds as plain text.

The common forms are parsed. Every turn from a trace or a transcript then passes `list_markup_gaps`, so that a form
which is not parsed marks the turn as uncertain and does not pass for what a user wrote or read.
"""

import ast
import re

from conversations.encoding.text import sanitize_text
from conversations.parsers.messages.reprs import MAX_REPR_LENGTH
from conversations.parsers.messages.think_tags import split_reasoning
from conversations.schemas import UNCERTAIN_REPLY_GAP

RAW_REPLY_GAP = f"{UNCERTAIN_REPLY_GAP}: it holds a model's markup, a tool request or a provider's raw response"
RAW_QUESTION_GAP = f"{UNCERTAIN_REPLY_GAP}: its question holds a raw prompt or a tool's result"

_ROLE_PREFIX = re.compile(r"^([Ss]ystem|developer|[Uu]ser|[Hh]uman|[Aa]ssistant|AI|[Tt]ool):(?: |$)", re.MULTILINE)
_TEMPLATE_QUESTION = re.compile(
    r"\n(?:(?:User )?[Qq](?:uestion|uery)): *+\n?+([^\n]++)\s*+(?P<cue>(?:Helpful )?Answer:)?\s*+\Z"
)
_TEMPLATE_CONTEXT = re.compile(r"\b(?:context|documents?|sources|passages)\b", re.IGNORECASE)

# A ReAct prompt may end in `Thought:`, and then the completion lacks that label.
_SCRATCHPAD_START = re.compile(r"\s*+(?:Thought:|Final Answer:|Code:\n|<code>|I now (?:know|can give) )")
_ANSWER_LABEL = re.compile(r"^ *+Final Answer:", re.MULTILINE)
_SHORT_ANSWER_LABEL = re.compile(r"^Answer:", re.MULTILINE)
_ANSWER_CALL = re.compile(r"^final_answer\((?:answer ?= ?)?", re.MULTILINE)

# Each alternative starts with a literal, which lets the search skip ordinary text quickly.
_TOOL_REQUEST = (
    r"\nAction Input:|\nAction:\s*+(?:\{|\w++[\[(])|\n```tool_|\nfinal_answer\(|\[TOOL_(?:CALLS|REQUEST)\]"
    r"|<(?:tool_?(?:call|use|code)s?|function_?calls?|use_mcp_tool)>|<function=|<invoke name="
)
_TEMPLATE_TOKEN = r"<[|\uff5c][\w\u2581]{2,30}[|\uff5c]>|\[/?INST\]|<(?:start|end)_of_turn>|\[\[ ## \w+ ## \]\]"
_TOOL_REQUEST_MARKUP = re.compile(_TOOL_REQUEST)
_REPLY_MARKUP = re.compile(rf"{_TOOL_REQUEST}|{_TEMPLATE_TOKEN}|</(?:think|thinking|scratchpad|answer|final_answer)>")
_QUESTION_MARKUP = re.compile(
    rf"{_TEMPLATE_TOKEN}|</(?:tool_response|tool_result|function_results)>|\n(?:Assistant|AI):\s*+\Z"
)
_REPLY_START = re.compile(
    r"\s*+(?:Thought:|(?:assistant|Assistant|AI): |data: \{|(?:ChatCompletion|\w{0,30}Message)\w{0,30}\(\w+=)"
)
_QUESTION_START = re.compile(
    r"\s*+(?:(?:system|user|Human|Observation|FUNCTION RESPONSE):\s|System: .*\n(?:Human|User):)"
)
_CODE = re.compile(r"```(?!tool_).*?```|`[^`\n]++`(?!`)", re.DOTALL)
_OBJECT_START = re.compile(r"""\s*+\[?\s*+\{\s*+["']""")
# The keys of a provider's request or response, and of a tool request, in JSON or in a Python literal.
_ENVELOPE_KEY = re.compile(
    r"""["'](?:(?:finish|stop|done|completion)_?[Rr]eason|tool_?[Cc]alls|action_input|tool_input|\w{1,20}_tokens)["']:"""
    r"""|["']role["']: ?["'](?:user|assistant|model|system)["']"""
    r"""|\A\W++(?:name|tool|tool_name|function)["']: ?["'][\w.-]++["'],\s*+["'](?:arguments|parameters|args)["']:"""
)


def parse_role_prefixes(prompt: str) -> list[dict[str, str]]:
    """Return the messages of a `prompt` that joins them as `role: text` lines, or [] if it is no such prompt."""
    if not _ROLE_PREFIX.match(prompt := prompt.lstrip()):
        return []
    _, *items = _ROLE_PREFIX.split(prompt)
    messages = [{"role": role, "content": text.strip()} for role, text in zip(items[::2], items[1::2], strict=True)]
    # A final label without text is the model's cue. With text, `prompt` quotes a transcript.
    if messages[-1]["role"].lower() in ("assistant", "ai") and messages.pop()["content"]:
        return []
    return messages if any(message["role"].lower() in ("user", "human") for message in messages) else []


def extract_question(prompt: str) -> str:
    """Return the labelled question that ends a retrieval template, or else `prompt`."""
    match = _TEMPLATE_QUESTION.search(prompt)
    return (
        match[1].strip() if match and (match["cue"] or _TEMPLATE_CONTEXT.search(prompt, 0, match.start())) else prompt
    )


def extract_answer(completion: str) -> str:
    """Return `completion` without its leading reasoning: `<think>` blocks, or the scratchpad of a text agent."""
    text = split_reasoning(completion)[1] if "<" in completion else completion
    if not _SCRATCHPAD_START.match(text):
        return text
    if answer := _parse_answer_call(text):
        return answer
    label = _ANSWER_LABEL.search(text) or (_SHORT_ANSWER_LABEL.search(text) if text.startswith("Thought:") else None)
    return (text[label.end() :].strip() if label else "") or text


def has_tool_request(completion: str) -> bool:
    """Return whether `completion` requests a tool in a notation that was not parsed into a call."""
    return _has_markup(_TOOL_REQUEST_MARKUP, completion)


def list_markup_gaps(question: str, reply: str) -> list[str]:
    """Return a gap for each of `question` and `reply` that still holds structure meant for a program or a model."""
    gaps = []
    if _REPLY_START.match(reply) or _has_markup(_REPLY_MARKUP, reply) or _is_envelope(reply):
        gaps.append(RAW_REPLY_GAP)
    if _QUESTION_START.match(question) or _has_markup(_QUESTION_MARKUP, question) or _is_envelope(question):
        gaps.append(RAW_QUESTION_GAP)
    return gaps


def _has_markup(pattern: re.Pattern[str], text: str) -> bool:
    """Return whether `pattern` occurs in `text` outside code, where a person or a model may be quoting it."""
    if not ("<" in text or "[" in text or ":" in text or "_" in text):
        return False
    return bool(pattern.search(f"\n{text}") and pattern.search(f"\n{_CODE.sub('`', text)}"))


def _is_envelope(text: str) -> bool:
    return bool(_OBJECT_START.match(text) and _ENVELOPE_KEY.search(text))


def _parse_answer_call(text: str) -> str:
    """Return the string literal that a code agent passes to `final_answer`, or "". Nothing is executed."""
    if len(text) > MAX_REPR_LENGTH or not (call := _ANSWER_CALL.search(text)):
        return ""
    try:
        answer = ast.literal_eval(f"({text[call.end() : text.rfind(')')]})")
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return ""
    return sanitize_text(answer).strip() if isinstance(answer, str) else ""
