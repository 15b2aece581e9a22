"""Map postal codes to state names."""

_PAIRS = """AL Alabama, AK Alaska, AZ Arizona, AR Arkansas, CA California, CO Colorado, CT Connecticut, DE Delaware,
DC District of Columbia, FL Florida, GA Georgia, HI Hawaii, ID Idaho, IL Illinois, IN Indiana, IA Iowa, KS Kansas,
KY Kentucky, LA Louisiana, ME Maine, MD Maryland, MA Massachusetts, MI Michigan, MN Minnesota, MS Mississippi,
MO Missouri, MT Montana, NE Nebraska, NV Nevada, NH New Hampshire, NJ New Jersey, NM New Mexico, NY New York,
NC North Carolina, ND North Dakota, OH Ohio, OK Oklahoma, OR Oregon, PA Pennsylvania, PR Puerto Rico, RI Rhode Island,
SC South Carolina, SD South Dakota, TN Tennessee, TX Texas, UT Utah, VT Vermont, VA Virginia, WA Washington,
WV West Virginia, WI Wisconsin, WY Wyoming"""

STATES = dict(entry.strip().split(" ", 1) for entry in _PAIRS.split(","))
_NAMES_BY_SPELLING = {spelling.casefold(): name for code, name in STATES.items() for spelling in (code, name)}


def normalize_state_name(text: str) -> str:
    """Return the canonical name for a state code or name. Other text, such as a territory, is title-cased."""
    return _NAMES_BY_SPELLING.get(text.casefold().replace(".", "")) or text.title()
