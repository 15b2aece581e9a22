"""Parsing of the Python reprs of LangChain's and LlamaIndex's messages, which tracers record in place of JSON.

The text is parsed into a syntax tree and is never evaluated.
"""

import ast
import re
from typing import Any

from conversations.encoding.text import sanitize_json
from conversations.parsers.json_values import RESERVED_DEPTH

# A syntax tree takes about 100 times the memory of its text.
MAX_REPR_LENGTH = 200_000
_MESSAGE_REPR = re.compile(
    r"""(?:\{'messages': )?\[?(?:Human|AI|System|Tool|Function|Chat)Message(?:Chunk)?\((?:content|role)="""
    r"""|content=['"\[]"""
)
# Strings come first, so that the other alternatives match only outside them.
_TOKEN = re.compile(
    r"""(?P<string>'(?:[^'\\\n]|\\.)*+'?|"(?:[^"\\\n]|\\.)*+"?)"""
    r"""|<[\w.]++: (?P<enum_value>'\w*+'|\d++)>|(?P<object><[^<>]*+>)|(?<!,) (?=\w++=)"""
)


def parse_message_repr(text: str) -> Any:
    """Return the message or the list of messages whose repr is `text`, as dicts, or None if it is no complete one."""
    if len(text) > MAX_REPR_LENGTH or not _MESSAGE_REPR.match(text):
        return None
    if text.startswith("content="):
        # `str()` of a LangChain message lists its fields without the class.
        if " additional_kwargs=" not in text and " tool_call_id=" not in text:
            return None
        text = f"{'ToolMessage' if ' tool_call_id=' in text else 'Message'}({text})"
    try:
        value = sanitize_json(
            _convert_node(ast.parse(_TOKEN.sub(_rewrite_token, text), mode="eval").body), RESERVED_DEPTH
        )
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    return value.get("messages", value) if isinstance(value, dict) else value


def _rewrite_token(token: re.Match[str]) -> str:
    return token["string"] or token["enum_value"] or ("None" if token["object"] else ", ")


def _convert_node(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return list(map(_convert_node, items))
        case ast.Dict(keys=keys, values=values):
            return {str(_convert_node(key)): _convert_node(value) for key, value in zip(keys, values, strict=True)}
        case ast.Call(func=ast.Name(id=class_name), args=[], keywords=keywords):
            return {"type": class_name} | {str(keyword.arg): _convert_node(keyword.value) for keyword in keywords}
    return None if node is None else ast.unparse(node)
