"""Find email addresses in any script, without the words that touch them."""

import re
from collections.abc import Iterator

from conversations.privacy.folding import UNSPACED_CHARACTERS

MAX_LOCAL_PART_LENGTH = 129
_LATIN = "A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u024f\u0300-\u036f\u1e00-\u1eff"
# `\w` omits the vowel signs of Indic scripts, which U+0900 to U+0DFF hold.
_MARKS = "\u0300-\u036f\u0900-\u0963\u0966-\u0dff"
_SPACED = rf"(?:[^\W{UNSPACED_CHARACTERS}]|[{_MARKS}])"
_SPACED_LETTER = rf"(?:[^\W\d_{UNSPACED_CHARACTERS}]|[{_MARKS}])"
# These match the reversed text before the "@", and are tried in order. An address ends where its script does, because
# Chinese has no spaces, and Arabic and Hebrew attach prefixes. Two dots end it too.
_REVERSED_LOCAL_PARTS = [
    re.compile(rf"(?=[\d_.%+-]*+[{_LATIN}])(?:[{_LATIN}\d_%+-]|[.'](?=[{_LATIN}\d_%+-]))++(?!\.{_SPACED_LETTER})"),
    re.compile(rf"(?:{_SPACED}|[%+-]|[.'](?={_SPACED}))++"),
    re.compile(rf"[{UNSPACED_CHARACTERS}]++"),
]
_DOMAIN = re.compile(
    # A package's version, as in `name@1.2.3-beta.rc`, is not a domain.
    rf"(?!\d+\.\d+\.\d)(?:(?:{_SPACED}|-){{1,63}}+\.){{1,8}}(?:xn--[a-z\d-]{{2,59}}|[{_LATIN}]{{2,24}}|{_SPACED_LETTER}{{2,24}})"
    rf"|(?!\d+\.\d+\.\d)(?:[\w-]{{1,63}}+\.){{1,8}}(?:[a-zA-Z]{{2,24}}|中国|中國|公司|网络|香港|台灣|台湾|한국|ไทย|コム|みんな)"
)
_FILE_EXTENSION = re.compile(r"\.(?:png|jpe?g|gif|svg|webp|avif|js|css|json|tgz)$", re.IGNORECASE)
# A sentence that follows the address with no space, as in "jane@example.com.Thanks".
_NEXT_SENTENCE = re.compile(r"(?<=[a-z]\.(?:com|org|net|edu|gov))\.[A-Z][a-z]{2,}$")


def find_email_addresses(text: str) -> Iterator[tuple[int, int]]:
    """Yield the (start, end) offsets of each address in the folded `text`."""
    previous_end, index = 0, -1
    while (index := text.find("@", index + 1)) >= 0:
        if (domain := _DOMAIN.match(text, index + 1)) and not _is_file_or_remote(text, domain):
            before = text[max(previous_end, index - MAX_LOCAL_PART_LENGTH) : index][::-1]
            if local_part := next(filter(None, (pattern.match(before) for pattern in _REVERSED_LOCAL_PARTS)), None):
                previous_end = index + 1 + len(_NEXT_SENTENCE.sub("", domain[0]))
                yield index - local_part.end(), previous_end


def _is_file_or_remote(text: str, domain: re.Match[str]) -> bool:
    """Return whether the match is a name such as `icon@2x.png` or `git@example.com:team/project`."""
    is_git_remote = text.endswith("git@", 0, domain.start()) and text.startswith(":", domain.end())
    return is_git_remote or bool(_FILE_EXTENSION.search(domain[0]))
