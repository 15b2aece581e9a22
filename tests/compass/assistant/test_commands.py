import pytest
from django.core.management import call_command

pytestmark = pytest.mark.usefixtures("sample_sources")


def test_ask_command_supports_follow_up(capsys):
    call_command("ask", "What does Brindlemoor pay a new teacher?")
    first = capsys.readouterr()
    assert "$57,779" in first.out
    call_command("ask", "and with a master's?", conversation=first.err.split()[-1])
    assert "$64,983" in capsys.readouterr().out
