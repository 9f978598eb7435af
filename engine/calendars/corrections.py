"""Where the `holidays` package's statutory days are not the days on which offices close.

These come from comparing it with exchange_calendars, QuantLib, workalendar, date-holidays and chinese-calendar.
"""

from datetime import date

REGIONS = {
    "AU": "ACT NSW NT QLD SA TAS VIC WA",
    "CA": "AB BC ON",
    "CH": "BE BS GE ZH",
    "GB": "ENG NIR SCT WLS",
}
STANDS_FOR = {"GB": "GB-ENG"}  # as in sterling settlement

# A category of the package's, and the names to take from it, if not all.
ALSO_CLOSED: dict[str, tuple[str, tuple[str, ...]]] = {
    "BR": ("optional", ("Carnival", "Corpus Christi")),
    "CA-ON": ("optional", ("Civic Holiday",)),
    "CL": ("bank", ()),
    "DK": ("optional", ("Christmas Eve",)),
    "GL": ("optional", ("Epiphany", "National Day", "Christmas Eve")),
    "HK": ("optional", ()),  # the general holidays
    "JP": ("bank", ()),
    "KR": ("bank", ()),
    "LI": ("bank", ()),
    "MA": ("government", ()),
    "SE": ("de_facto", ()),
    "SH": ("government", ()),
    "TW": ("optional", ("Labor Day",)),
}
CLOSED_ON = {
    "CH-ZH": tuple(date(year, 1, 2) for year in range(2001, 2101)),  # Berchtold's Day
    "XTAI": (date(2026, 7, 10), date(2026, 10, 23)),  # typhoons
}
OPEN_ON = dict.fromkeys(("XBOM", "XNSE"), (date(2025, 2, 1), date(2026, 2, 1)))  # the sessions for the budget
WEEKENDS_CLOSED_SINCE = {"HK": 2001, "PY": 2001, "XTAI": 2019}
WEEKEND_HOLIDAYS_MOVE = ("IE",)  # to the next working day
NO_LONGER_SWAPS = ("TW", "XTAI")  # Taiwan ended its make-up Saturdays in 2025

AMBIGUOUS = {
    **{
        country: f"its holidays differ by region. Use one of {', '.join(f'{country}-{each}' for each in names.split())}"
        for country, names in REGIONS.items()
        if country not in STANDS_FOR
    },
    "IN": "its holidays differ by state. Use XNSE for the exchange",
    "MY": "its holidays and weekends differ by state. Use XKLS for the exchange",
    "ID": "only some offices close on its days of joint leave. Use XIDX for the exchange",
    "MO": "its offices keep different sets of holidays",
    **dict.fromkeys(("AI", "CD", "IR", "KN", "NE", "TK", "VE"), "its offices work five days a week or six"),
}


def why_not_built_in(name: str) -> str:
    """An explanation to append to a message, or nothing."""
    return f", because {AMBIGUOUS[name]}. You can import your own" if name in AMBIGUOUS else ""
