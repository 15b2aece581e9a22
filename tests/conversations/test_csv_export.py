"""Tests of CSV output."""

from conversations.encoding.csv_export import iter_csv_lines


def test_iter_csv_lines_escapes_formulas():
    lines = iter_csv_lines(["=a"], [["=2+3", "+1", "-x", "@x", "\t=1", -1, None]])
    assert "".join(lines) == "'=a\r\n'=2+3,'+1,'-x,'@x,'\t=1,-1,\r\n"
