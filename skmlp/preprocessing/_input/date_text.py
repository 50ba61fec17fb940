"""Dates, times of day and durations that are written as text. No locale has a say."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from functools import cache, cached_property
from typing import ClassVar

from skmlp._base.plain import saved_as
from skmlp.preprocessing._input.patterns import SPACE, Digits, Field, Pattern, Words

ISO, MONTHS = "%Y-%m-%d", "%m/%y"
#: All but ISO can be taken for each other, so a column has only one of them.
USUAL_FORMATS = ISO, "%d/%m/%Y", "%m/%d/%Y", MONTHS
RARE_FORMATS = "%y/%m/%d", "%m/%d", "%d/%m"
#: A date without a year lies in this one, which has a 29th of February.
ANY_YEAR = 2000

# English, German, French, Spanish, Italian, Portuguese and Dutch.
_MONTH_NAMES = (
    "jan january januar jänner janv janvier ene enero gen gennaio janeiro januari",
    "feb february februar févr février febrero febbraio fev fevereiro februari",
    "mar march mär mrz märz mars marzo março mrt maart",
    "apr april avr avril abr abril aprile",
    "may mai mayo mag maggio maio mei",
    "jun june juni juin junio giu giugno junho",
    "jul july juli juil juillet julio lug luglio julho",
    "aug august août ago agosto augustus",
    "sep sept september septembre septiembre set settembre setembro",
    "oct october okt oktober octobre octubre ott ottobre out outubro",
    "nov november novembre noviembre novembro",
    "dec december dez dezember déc décembre dic diciembre dicembre dezembro",
)
_ZONES: dict[str, float] = {"z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "eet": 2}
_ZONES |= {"eest": 3, "jst": 9, "kst": 9, "nzst": 12, "nzdt": 13, "akst": -9, "akdt": -8}
_ZONES |= {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_ZONES |= {"wet": 0, "west": 1, "msk": 3, "ist": 5.5, "sgt": 8, "hkt": 8, "aest": 10, "aedt": 11}
_FIELDS: dict[str, Field] = {
    "Y": Digits("year", 4, 4),
    "y": Digits("short_year", 2, 2),
    "m": Digits("month", 1, 2),
    "mm": Digits("month", 2, 2),
    "name": Words(
        "month", {name: k for k, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
    ),
    "quarter": Words("month", {"q1": 1, "q2": 4, "q3": 7, "q4": 10}),
    "week": Digits("week", 2, 2),
    "weekday": Digits("weekday", 1, 1),
    "d": Digits("day", 1, 2),
    "dd": Digits("day", 2, 2),
    "H": Digits("hour", 1, 2),
    "M": Digits("minute", 2, 2),
    "S": Digits("second", 2, 2),
    "f": Digits("fraction", 1, 9, is_fraction=True),
    "half": Words("half", {"am": 1, "a.m.": 1, "pm": 2, "p.m.": 2}),
    "zone": Words("zone", _ZONES),
    "sign": Words("sign", {"+": 1, "-": -1}),
    "zH": Digits("zone_hours", 1, 2),
    "zM": Digits("zone_minutes", 2, 2),
    "days": Digits("days", 1, 6),
    "hours": Digits("hour", 1, 4),
    "minutes": Digits("minute", 1, 3),
    "seconds": Digits("second", 1, 2),
}

# In these forms a space stands for any kind of space.
_MARK, _GAP, _YEAR = " ?[-/.] ?", "(?:[-/.,']| )", "(?:<Y>|<y>)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_NTH = "<d>(?:st|nd|rd|th|er)?"
_SECONDS = "<S>(?:[.,]<f>)?"
_CLOCK = f"<H>(?:[:.]?<M>(?:[:.]?{_SECONDS})?)? ?<half>? ?<zone>? ?(?:<sign><zH>(?::?<zM>)?)?"
_ZONE_NAME = r" ?[(\[][^)\]]*[)\]]| [a-z]+/[a-z_/]+"  # It is not looked up.
_TIME = f"(?:(?:t|,? +(?:at +)?){_CLOCK}(?:{_ZONE_NAME})?)?"
_PLAIN_FORMS = [
    f"{_WEEKDAY}<Y>{_MARK}<m>{_MARK}<d>{_TIME}",
    f"{_WEEKDAY}{_NTH}{_GAP}*(?:(?:of|de) )?<name>{_GAP}*(?:de )?{_YEAR}{_TIME}",
    f"{_WEEKDAY}<name>{_GAP}*{_NTH}{_GAP}+{_YEAR}{_TIME}",
    f"{_WEEKDAY}<name> +<d> +{_CLOCK} <Y>",
    f"<Y>{_GAP}*<name>(?:{_GAP}*<d>{_TIME})?",
    f"<Y>[年년] ?<m>[月월](?: ?<d>[日일]{_TIME})?",
    f"<Y>:?<mm>:?<dd>(?:t| ){_CLOCK}",
    f"<d>/<name>/<Y>:{_CLOCK}",
    "<Y>[-/m]<m>",
    r"(?:<m>[-/]|<mm>\.)<Y>",
    f"(?:<name>|<quarter>){_GAP}*<Y>",
    f"<Y>{_GAP}*<quarter>",
    "<Y>-?w<week>(?:-?<weekday>)?",
]
#: By the order of their fields.
_DOUBTFUL_FORMS = {
    "dmY": [f"{_WEEKDAY}<d>{_MARK}<m>{_MARK}{_YEAR}{_TIME}"],
    "mdY": [f"{_WEEKDAY}<m>{_MARK}<d>{_MARK}{_YEAR}{_TIME}"],
    "ymd": [f"<y>{_MARK}<m>{_MARK}<d>{_TIME}"],
    "my": [f"(?:<name>{_GAP}*|<mm>/)<y>", f"<y>{_GAP}*<name>"],
    "md": [f"<name>{_GAP}*{_NTH}", f"{_NTH}{_GAP}*<name>", "<mm>[-/]<dd>"],
    "dm": [r"<dd>(?:/<mm>|\.<m>\.)"],
}
_DAYS = r"<sign>?<days> days?"
_OF_DAY = " ?<half>?(?:z|[-+][0-9]{2}:?[0-9]{2})?"
_HOURS, _MINUTES = "<hours> ?h(?:rs?)? ?", "<minutes> ?m(?:in)? ?"
_LAST_SECONDS = r"<seconds>(?:\.<f>)? ?s(?:ec)?"
_TIME_FORMS = [
    rf"(?:{_DAYS},? \+?)?<hours>:<M>:{_SECONDS}{_OF_DAY}",
    f"(?:pt)?{_HOURS}<M>?",
    f"(?:pt)?(?:{_HOURS})?{_MINUTES}",
    f"(?:pt)?(?:{_HOURS})?(?:{_MINUTES})?{_LAST_SECONDS}",
    "<H> ?<half>",
    _DAYS,
]


def _pattern(forms: list[str]) -> Pattern:
    return Pattern([form.replace(" ", SPACE) for form in forms], _FIELDS)


@cache
def _date_pattern(day_format: str) -> Pattern:
    order = "".join(re.findall("%(.)", day_format))
    return _pattern(_DOUBTFUL_FORMS.get(order, []) + _PLAIN_FORMS)


def _hour(found: dict[str, float]) -> float:
    hour = found.get("hour", 0)
    return hour % 12 + 12 * (found["half"] - 1) if "half" in found else hour


@saved_as("reading.dates")
@dataclass(frozen=True)
class DateText:
    """Dates in any form that has one meaning, or in `day_format`. A time and a zone may follow."""

    meaning: ClassVar[str] = "dates"
    has_levels: ClassVar[bool] = False

    day_format: str = ISO  # only the order of its fields counts
    first_year: int = 1950  # of the hundred that two digits can mean
    offsets: tuple[float, ...] = ()  # the least and the greatest from UTC during fit, in seconds

    @property
    def is_local(self) -> bool:
        """Whether the dates come from several zones, so that cycles follow each one's own clock."""
        return len(self.offsets) > 1

    @cached_property
    def pattern(self) -> Pattern:
        return _date_pattern(self.day_format)

    def parse(self, text: str) -> datetime | None:
        """Return the date that a text spells, if any."""
        if text[4:5] == "-" and text[10:11] in "T ":
            try:  # It is several times as fast as the pattern.
                return datetime.fromisoformat(text)
            except ValueError:
                pass
        found = self.pattern.read(text)
        try:
            return None if found is None else self._date(found)
        except (ValueError, OverflowError):  # There is no such day or hour.
            return None

    def _date(self, found: dict[str, float]) -> datetime:
        get = found.get
        year, month, day = get("year", ANY_YEAR), get("month", 1), get("day", 1)
        if "short_year" in found:
            year = self.first_year + (found["short_year"] - self.first_year) % 100
        if "week" in found:
            return datetime.fromisocalendar(int(year), int(found["week"]), int(get("weekday", 1)))
        zone = None
        if "zone" in found or "sign" in found:
            offset = get("sign", 0) * (60 * get("zone_hours", 0) + get("zone_minutes", 0))
            zone = timezone(timedelta(minutes=60 * get("zone", 0) + offset))
        hour, minute, second = int(_hour(found)), int(get("minute", 0)), int(get("second", 0))
        start = datetime(int(year), int(month), int(day), hour, minute, second, tzinfo=zone)
        return start + timedelta(seconds=found["fraction"]) if "fraction" in found else start


@saved_as("reading.times")
@dataclass(frozen=True)
class TimeText:
    """Times of day, which count from midnight as typed ones do, and durations."""

    meaning: ClassVar[str] = "times"
    has_levels: ClassVar[bool] = False

    minutes_first: bool = False  # whether "45:10" has no hours, as it may beside "1:02:03"

    @cached_property
    def pattern(self) -> Pattern:
        short = f"<minutes>:{_SECONDS}" if self.minutes_first else f"<hours>:<M>{_OF_DAY}"
        return _pattern([short, *_TIME_FORMS])

    def parse(self, text: str) -> timedelta | None:
        """Return the time that a text spells, if any."""
        if (found := self.pattern.read(text)) is None:
            return None
        get = found.get
        seconds = 3600 * _hour(found) + 60 * get("minute", 0) + get("second", 0)
        return timedelta(get("sign", 1) * get("days", 0), seconds + get("fraction", 0))
