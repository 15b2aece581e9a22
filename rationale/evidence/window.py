"""The evidence window: the earlier messages, with their traces, that a reply is checked against."""

MESSAGE_LIMIT = 1_200
# The start advances in steps, so neighbouring replies share one window and a backfill stays linear.
WINDOW_STEP = 200
TRUNCATION_GAP = "the conversation is too long for its oldest turns to be read"


def calculate_window_start(message_index: int) -> int:
    """Return the index of the first message in the window of the message at `message_index`.

    It depends on nothing else, so every caller checks a reply against the same evidence.
    """
    if message_index < MESSAGE_LIMIT:
        return 0
    return ((message_index - MESSAGE_LIMIT) // WINDOW_STEP + 1) * WINDOW_STEP


def list_windows(first_index: int, message_count: int) -> list[range]:
    """Return the index range of every window that holds a message at or after `first_index`."""
    last_start = calculate_window_start(message_count - 1)
    starts = range(min(calculate_window_start(first_index), last_start), last_start + 1, WINDOW_STEP)
    return [range(start, start + MESSAGE_LIMIT) for start in starts]


def exceeds_limit(message_count: int) -> bool:
    return message_count > MESSAGE_LIMIT
