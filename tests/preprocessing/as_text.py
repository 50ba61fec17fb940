"""Ways to write numbers, dates and times, each with values that it writes without loss."""

import datetime as dt

import numpy as np
import pandas as pd

_RNG = np.random.default_rng(0)
AMOUNTS = _RNG.uniform(50, 9000, 200).round(2)
_SIGNED = (_RNG.choice([-1, 1], 200) * _RNG.lognormal(8, 3, 200)).round(2)
_WHOLE = (10 * _RNG.lognormal(8, 3, 200).round()).clip(10)
TIMES = pd.Timestamp("2021-11-29") + pd.to_timedelta(np.sort(_RNG.integers(10**8, size=200)), "s")
_MINUTES, _DAYS = TIMES.floor("min"), TIMES.floor("D")
_MONTHS = pd.date_range("2019-01", periods=60, freq="MS")
_SINCE_MIDNIGHT = TIMES - _DAYS
_GERMAN = [
    "Januar",
    "Februar",
    "März",
    "April",
    "Mai",
    "Juni",
    "Juli",
    "August",
    "September",
    "Oktober",
    "November",
    "Dezember",
]


def table(cells):
    return pd.DataFrame({"c": pd.Series(list(cells), dtype=object)})


def in_zones(times):
    """The same clock times, in six zones."""
    hours = np.resize([-8, -3.5, 0, 1, 5.75, 9], len(times)).tolist()
    zones = (dt.timezone(dt.timedelta(hours=h)) for h in hours)
    return [t.to_pydatetime().replace(tzinfo=zone) for t, zone in zip(times, zones, strict=True)]


def _european(value, thousands):
    return f"{value:,.2f}".translate({ord(","): thousands, ord("."): ","})


def _indian(value):
    digits = f"{value:.0f}"
    pairs = [digits[max(k - 2, 0) : k] for k in range(len(digits) - 3, 0, -2)]
    return "Rs. " + ",".join([*pairs[::-1], digits[-3:]])


def _short(value):
    for size, letter in (1e6, "M"), (1e3, "k"):
        if value >= size:
            return f"${value / size:.12g}{letter}"
    return f"${value:g}"


NUMBER_FORMS = {
    "plain": (str, _SIGNED),
    "whole": ("{:.0f}".format, _WHOLE),
    "few levels": ("{:.0f} months".format, np.array([36.0, 60, 36])),
    "padded": ("  {:+.2f}\t".format, _SIGNED),
    "exponent": ("{:.9E}".format, AMOUNTS / 1e7),
    "no zero": (lambda x: f"{x:.6f}".lstrip("0"), AMOUNTS / 1e4),
    "thousands": ("{:,.2f}".format, _SIGNED),
    "whole thousands": ("{:,.0f}".format, _WHOLE),
    "decimal comma": (lambda x: _european(x, ""), _SIGNED),
    "german": (lambda x: _european(x, ".") + " €", _SIGNED),
    "french": (lambda x: _european(x, "\u202f").replace("-", "−") + "\u00a0EUR", _SIGNED),
    "swiss": (lambda x: f"CHF {x:,.2f}".replace(",", "’"), _SIGNED),
    "nordic": (lambda x: f"kr {x:,.0f},-".replace(",", " ", f"{x:,.0f}".count(",")), _WHOLE),
    "indian": (_indian, _WHOLE),
    "dollars": (lambda x: f"{'-' * int(x < 0)}${abs(x):,.2f}", _SIGNED),
    "accounting": (lambda x: f"(${-x:,.2f})" if x < 0 else f"${x:,.2f}", _SIGNED),
    "trailing minus": (lambda x: f"{abs(x):.2f}{'-' * int(x < 0)}", _SIGNED),
    "percent": ("{:.2f}%".format, _SIGNED),
    "unit": ("{:.2f} m2".format, AMOUNTS),
    "words": ("{:.2f} sq ft".format, AMOUNTS),
    "rand": ("R {:.2f}".format, AMOUNTS),
    "bracketed unit": ("{:.2f} (kg)".format, AMOUNTS),
    "label": ("pH {:.2f}".format, AMOUNTS),
    "plural": (lambda x: f"{x:.0f} {'Year' if x == 1 else 'years'}", np.arange(40.0)),
    "multiples": (_short, _WHOLE),
    "two units": (lambda x: f"{x / 1000:.5f} kg" if x > 6000 else f"{x}g", AMOUNTS),
    "spreadsheet": ('="{}"'.format, AMOUNTS),
    "bound": (lambda x: "<500" if x == 500 else str(x), AMOUNTS.clip(500)),
}


def _as(form):
    return lambda date: date.strftime(form)


DATE_FORMS = {
    "iso": (_as("%Y-%m-%dT%H:%M:%S.%f"), TIMES + pd.Timedelta("125ms")),
    "basic": (_as("%Y%m%dT%H%M%S"), TIMES),
    "utc": (_as("%Y-%m-%d %H:%M:%S UTC"), TIMES.tz_localize("UTC")),
    "offset": (_as("%d.%m.%Y %H:%M %z"), _MINUTES.tz_localize("Asia/Kolkata")),
    "mail": (_as("%a, %d %b %Y %H:%M:%S EST"), TIMES.tz_localize("Etc/GMT+5")),
    "ctime": (lambda date: date.ctime(), TIMES),
    "american": (lambda t: f"{t.month}/{t.day}/{t:%y %I:%M %p}", _MINUTES),
    "short years": (_as("%d/%m/%y"), _DAYS),
    "short years first": (_as("%y-%m-%d"), _DAYS),
    "short years and names": (_as("%d-%b-%y"), _DAYS),
    "births": (_as("%d%b%y"), pd.date_range("1931-05-05", "2004", periods=200).floor("D")),
    "long": (lambda t: f"{t:%A, %B} {t.day}th, {t.year}", _DAYS),
    "german": (lambda t: f"{t.day}. {_GERMAN[t.month - 1]} {t.year}", _DAYS),
    "chinese": (lambda t: f"{t.year}年{t.month}月{t.day}日", _DAYS),
    "several": (lambda t: t.strftime(("%Y/%m/%d", "%d %b %Y", "%d/%m/%Y")[t.day % 3]), _DAYS),
    "first of the month": (_as("%d/%m/%y"), _MONTHS),
    "end of the month": (_as("%d/%m/%y"), _MONTHS - pd.Timedelta(days=1)),
    **{form: (_as(form), _MONTHS) for form in ("%Y-%m", "%m/%Y", "%m.%Y", "%B %Y")},
    **{form: (_as(form), _MONTHS) for form in ("%b-%y", "%y-%b", "%m/%y")},
    **{form: (_as(form), pd.date_range("2000", "2000-12-31")) for form in ("%m-%d", "%d/%m")},
    "camera": (_as("%Y:%m:%d %H:%M:%S"), TIMES),
    "log": (_as("%d/%b/%Y:%H:%M:%S %z"), TIMES.tz_localize("Etc/GMT+7")),
    "named zone": (_as("%Y-%m-%d %H:%M America/Lima"), _MINUTES),
    "no year": (_as("%b %d"), pd.date_range("2000-01-01", periods=366)),
    "quarters": (lambda t: f"{t.year}Q{t.quarter}", _MONTHS[::3]),
    "weeks": (_as("%G-W%V"), pd.date_range("2019-12-02", periods=200, freq="7D")),
}


def _race(span):
    minutes, seconds = divmod(span.seconds, 60)
    hours = f"{minutes // 60}:" if minutes >= 60 else ""
    return f"{hours}{minutes % 60:02}:{seconds:02}"


def _of_day(form):
    return lambda span: (pd.Timestamp(0) + span).strftime(form)


TIME_FORMS = {
    "seconds": (_of_day("%H:%M:%S"), _SINCE_MIDNIGHT),
    "minutes": (_of_day("%H:%M"), _SINCE_MIDNIGHT.floor("min")),
    "afternoon": (_of_day("%I:%M %p"), _SINCE_MIDNIGHT.floor("min")),
    "hours": (_of_day("%I%p"), _SINCE_MIDNIGHT.floor("h")),
    "zone": (_of_day("%H:%M:%S+01:00"), _SINCE_MIDNIGHT),
    "french": (_of_day("%Hh%M"), _SINCE_MIDNIGHT.floor("min")),
    "units": (lambda span: _of_day("%Hh %Mm %Ss")(span).replace("00h ", ""), _SINCE_MIDNIGHT),
    "race": (_race, pd.to_timedelta(_RNG.integers(2000, 5000, 200), "s")),
    "pandas": (str, TIMES - TIMES[100] + pd.Timedelta("500ms")),
}
