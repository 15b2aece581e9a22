"""Render a `ModelResponse` in each provider's format, as one JSON body and as the events of a stream."""

import json
import re

INPUT_TOKENS, OUTPUT_TOKENS = 100, 20


def _split_words(text):
    return re.findall(r"\S+\s*", text)


def render_openai_chat(request, response, serial_number):
    envelope = {"id": f"chatcmpl-{serial_number}", "created": 1, "model": "gpt-4o"}
    usage = {
        "prompt_tokens": INPUT_TOKENS,
        "completion_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    message = {"role": "assistant", "content": response.text or None}
    deltas = [{"role": "assistant", "content": ""}, *({"content": word} for word in _split_words(response.text))]
    if call := response.tool_call:
        function = {"name": call.name, "arguments": json.dumps(call.arguments)}
        message["tool_calls"] = [{"id": f"call_{serial_number}", "type": "function", "function": function}]
        deltas.append({"tool_calls": [{"index": 0, **message["tool_calls"][0]}]})
    ending = {"index": 0, "finish_reason": "tool_calls" if call else "stop"}
    chunk = {**envelope, "object": "chat.completion.chunk"}
    events = [{**chunk, "choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    events += [{**chunk, "choices": [{**ending, "delta": {}}]}, {**chunk, "choices": [], "usage": usage}]
    body = {**envelope, "object": "chat.completion", "choices": [{**ending, "message": message}], "usage": usage}
    return body, events


def render_openai_responses(request, response, serial_number):
    items, item_events = [], []

    def add_item(item, initial_fields, delta_type, deltas):
        item["status"] = "completed"
        position = {"output_index": len(items), "item_id": item["id"], "content_index": 0}
        items.append(item)
        item_events.append({"type": "response.output_item.added", **position, "item": item | initial_fields})
        item_events.extend({"type": delta_type, **position, "delta": delta, "logprobs": []} for delta in deltas)
        item_events.append({"type": "response.output_item.done", **position, "item": item})

    if response.text:
        content = [{"type": "output_text", "text": response.text, "annotations": []}]
        message = {"type": "message", "id": f"msg_{serial_number}", "role": "assistant", "content": content}
        add_item(message, {"content": []}, "response.output_text.delta", _split_words(response.text))
    if call := response.tool_call:
        arguments = json.dumps(call.arguments)
        item = {"type": "function_call", "id": f"fc_{serial_number}", "call_id": f"call_{serial_number}"}
        item |= {"name": call.name, "arguments": arguments}
        add_item(item, {"arguments": ""}, "response.function_call_arguments.delta", [arguments])
    body = {
        "id": f"resp_{serial_number}",
        "object": "response",
        "created_at": 1,
        "model": "gpt-4o",
        "status": "completed",
        "output": items,
        # The API repeats these, and instrumentations read them from the response.
        "instructions": request.get("instructions"),
        "tools": request.get("tools", []),
        "usage": {
            "input_tokens": INPUT_TOKENS,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens": OUTPUT_TOKENS,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        },
    }
    events = [
        {"type": "response.created", "response": body | {"status": "in_progress", "output": [], "usage": None}},
        *item_events,
        {"type": "response.completed", "response": body},
    ]
    return body, [event | {"sequence_number": index} for index, event in enumerate(events)]


def render_anthropic(request, response, serial_number):
    blocks, block_events = [], []

    def add_block(block, initial_fields, deltas):
        index = len(blocks)
        blocks.append(block)
        block_events.append({"type": "content_block_start", "index": index, "content_block": block | initial_fields})
        block_events.extend({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        block_events.append({"type": "content_block_stop", "index": index})

    if response.text:
        deltas = [{"type": "text_delta", "text": word} for word in _split_words(response.text)]
        add_block({"type": "text", "text": response.text}, {"text": ""}, deltas)
    if call := response.tool_call:
        block = {"type": "tool_use", "id": f"toolu_{serial_number}", "name": call.name, "input": call.arguments}
        add_block(block, {"input": {}}, [{"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}])
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    ending = {"stop_reason": "tool_use" if call else "end_turn", "stop_sequence": None}
    envelope = {"id": f"msg_{serial_number}", "type": "message", "role": "assistant", "model": "claude-sonnet-5-6"}
    events = [
        {"type": "message_start", "message": {**envelope, "content": [], "usage": usage | {"output_tokens": 0}}},
        *block_events,
        {"type": "message_delta", "delta": ending, "usage": usage},
        {"type": "message_stop"},
    ]
    return {**envelope, **ending, "content": blocks, "usage": usage}, events


def render_gemini(request, response, serial_number):
    def build_chunk(parts, **ending):
        candidate = {"index": 0, "content": {"role": "model", "parts": parts}, **ending}
        return {"responseId": f"gemini-{serial_number}", "modelVersion": "gemini-2.5-flash", "candidates": [candidate]}

    def build_final_chunk(parts):
        usage = {
            "promptTokenCount": INPUT_TOKENS,
            "candidatesTokenCount": OUTPUT_TOKENS,
            "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
        }
        return build_chunk(parts, finishReason="STOP") | {"usageMetadata": usage}

    call = response.tool_call
    call_parts = [{"functionCall": {"name": call.name, "args": call.arguments}}] if call else []
    *first_parts, last_part = [{"text": word} for word in _split_words(response.text)] + call_parts
    events = [*(build_chunk([part]) for part in first_parts), build_final_chunk([last_part])]
    return build_final_chunk(([{"text": response.text}] if response.text else []) + call_parts), events


# Keyed by a substring of the request's path.
RENDERERS = {
    "/chat/completions": render_openai_chat,
    "/responses": render_openai_responses,
    "/messages": render_anthropic,
    "/models/": render_gemini,
}
