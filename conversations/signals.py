from django.dispatch import Signal

# Sent inside the write transaction with `conversations`, the locked rows that live turns changed, and `recorded_at`,
# which is the same for every receiver. Imports and evaluation runs do not send it.
live_turns_recorded = Signal()
# Sent inside the write transaction with `since`, a timestamp by conversation ID. Higher apps re-evaluate their results
# for those conversations from that timestamp on.
evidence_arrived_late = Signal()
# Sent with `replacements`, a list of `ReplyReplacement`, before replies that were built from spans are deleted.
replies_replaced = Signal()
# Sent with `target_ids_by_source_id`, conversation primary keys, before the emptied source conversations are deleted.
conversations_merged = Signal()
