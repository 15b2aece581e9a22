"""An invented agent for batch.yaml. `answer` passes two of the three cases, and `answer_incorrectly` passes none."""

TRACE = {
    "system_prompt": "## Tours\nTours need 24 hours' notice.",
    "steps": [{"type": "tool_call", "name": "open_slots", "input": {}, "output": {"slots": ["Tuesday 10:30"]}}],
}


def answer(request):
    return {"reply": "The first opening is Tuesday at 10:30 AM.", "trace": TRACE}


def answer_incorrectly(request):
    return {"reply": "There are no tours.", "trace": TRACE}
