from django.dispatch import Signal

# Sent inside the write transaction that holds the conversations' locks, with `outcomes`: each saved
# `RationaleOutcome`, keyed by its reply.
rationales_saved = Signal()
