"""Invented turns as request JSON. Separate from `tests.factories` so that it imports without Django setup."""

PROMPT = "## Tours\nTours need 24 hours' notice."


def build_turn_json(
    number=1, conversation="c-1", agent="leasing", reply="The first opening is Tuesday at 10:30 AM.", **overrides
):
    trace_id = f"{conversation}-t{number}"
    return {
        "agent": agent,
        "conversation": conversation,
        "messages": [
            {"external_id": f"u{number}", "role": "user", "content": "Can I see unit 4B on Monday?"},
            {"external_id": f"a{number}", "role": "assistant", "content": reply, "trace_id": trace_id},
        ],
        "trace": {
            "trace_id": trace_id,
            "system_prompt": PROMPT,
            "steps": [
                {"type": "llm_call", "model": "some-model", "text": "Checking the calendar."},
                {
                    "type": "tool_call",
                    "name": "open_slots",
                    "input": {"unit": "4B"},
                    "output": {"slots": ["Tuesday 10:30"]},
                },
                {"type": "llm_call", "model": "some-model"},
            ],
        },
        **overrides,
    }
