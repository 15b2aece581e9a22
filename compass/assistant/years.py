"""Parse and format years. A school year is written "2025-26" and a calendar year "2017"."""

import re

YEAR_PATTERN = re.compile(r"((?:19|20)\d\d)(?:\s*[-–—/_]?\s*((?:19|20)?\d\d))?")


def format_school_year(end_year: int) -> str:
    return f"{end_year - 1}-{end_year % 100:02}"


def parse_year(text: str) -> str | None:
    if not (match := YEAR_PATTERN.fullmatch(text.strip())):
        return None
    start_year, end_digits = match.groups()
    if end_digits is None:
        return start_year
    return format_school_year(int(start_year) + 1) if str(int(start_year) + 1).endswith(end_digits) else None


def parse_end_year(year: str) -> int:
    return int(year[:4]) + ("-" in year)
