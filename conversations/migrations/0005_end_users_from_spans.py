"""Recover the end user of each stored turn from its spans, in conversations that several people wrote in.

Other stored turns kept no end user of their own, and belong to their conversation's.
"""

from itertools import groupby
from operator import itemgetter

from django.db import migrations

from conversations.encoding.text import unpack_json


def read_end_user(packed_body):
    """Return the end user of the outermost span that names one. The keys are those of format version 1."""
    spans = [span for span in unpack_json(packed_body).get("spans", []) if span.get("end_user")]
    spans.sort(key=lambda span: (bool(span["parent"]), span["start"], -span["end"]))
    return spans[0]["end_user"] if spans else None


def copy_end_users_from_spans(apps, schema_editor):
    Message, Participant, Trace = (apps.get_model("conversations", name) for name in ("Message", "Participant", "Trace"))
    rows = (
        Trace.objects.filter(span_count__gt=0)
        .exclude(conversation__end_user="")
        .order_by("conversation")
        .values_list("conversation", "conversation__end_user", "pk", "trace_id", "packed_body")
    )
    shared_conversations = {}
    for (conversation_id, first_end_user), group in groupby(rows.iterator(200), itemgetter(0, 1)):
        traces = [(pk, trace_id, end_user) for *_, pk, trace_id, body in group if (end_user := read_end_user(body))]
        if others := {end_user for *_, end_user in traces} - {first_end_user}:
            shared_conversations[conversation_id] = (traces, others)
    for conversation_id, (traces, others) in shared_conversations.items():
        Participant.objects.bulk_create(Participant(conversation_id=conversation_id, end_user=name) for name in others)
        for pk, trace_id, end_user in traces:
            Trace.objects.filter(pk=pk).update(end_user=end_user)
            Message.objects.filter(
                conversation=conversation_id, external_id__in=[f"{trace_id}:question", f"{trace_id}:reply"]
            ).update(end_user=end_user)


class Migration(migrations.Migration):
    dependencies = [("conversations", "0004_end_user_of_each_turn")]

    operations = [migrations.RunPython(copy_end_users_from_spans, migrations.RunPython.noop)]
