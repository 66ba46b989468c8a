"""A time in the past as people type it, in English or Chinese. Pure: the clock is passed in."""

import calendar
import contextlib
import itertools
import re
import unicodedata
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo

from dsh_memsync.errors import UsageError
from dsh_memsync.formats.dates import parse_date
from dsh_memsync.spelling import fold

EXAMPLES = "2h, '3 days ago', yesterday, 'monday 14:30', 昨天, 两小时前 or 2026-10-25"
_MINUTE, _HOUR, _DAY = 60, 3600, 24 * 3600
_UNITS = {
    name: seconds
    for seconds, names in {
        1: "s sec secs second seconds 秒 秒钟",
        _MINUTE: "m min mins minute minutes 分 分钟",
        15 * _MINUTE: "刻钟",
        _HOUR: "h hr hrs hour hours 小时 钟头",
        _DAY: "d day days 天",
        7 * _DAY: "w wk wks week weeks 周 星期 礼拜",
        30 * _DAY: "mo month months 月",
        365 * _DAY: "y yr yrs year years 年",
    }.items()
    for name in names.split()
}
_AMOUNT = re.compile(rf"(\d+(?:\.\d+)?) ?({'|'.join(sorted(_UNITS, key=len, reverse=True))})(?![a-z])")
_COUNTS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_DIGITS = "零一二三四五六七八九"
_SIMPLIFIED = str.maketrans("兩两〇時個鐘頭週禮點這現號", "二二零时个钟头周礼点这现号")
_REWORDINGS = (
    (r"^since |^自?从|(以来|开始|起)$|\b(at|on|in the|the|of|o'clock)\b|,|的", " "),
    (r"(?<=\d)t(?=\d)|(?<=:\d\d)\.\d+|(?<=\d)\.(?=[a-z])|\.(?=ago)", " "),
    (r"(?<=\d)(st|nd|rd|th)\b", ""),
    (r"\bhalf an?\b", "0.5"),
    (r"\ban? (?=[a-z])", "1 "),
    (r"(\d+)个半", r"\1.5"),
    (r"^半", "0.5"),
    (r"(?<![a-z])([ap])\.m\.?", r"\1m"),
    (r"\blast night\b", "yesterday evening"),
    (r"\btonight\b", "evening"),
    (r"\bthis (?=morning|afternoon|evening)", ""),
    (r"([今昨前])(?=[早晚])", r"\1天"),
    (r"星期|礼拜", "周"),
    (r"周[日天]", "周7"),
    (r"个", ""),
    (r"\s+", " "),
    (r"(?<=[^\x00-\x7f]) | (?=[^\x00-\x7f])", ""),
)
_DAYS_BACK = {
    **dict.fromkeys(("today", "今天", "今日"), 0),
    **dict.fromkeys(("yesterday", "昨天", "昨日"), 1),
    **dict.fromkeys(("day before yesterday", "前天"), 2),
    "大前天": 3,
}
# Not `calendar`'s names, which follow the locale.
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_PARTS_OF_DAY = {
    name: hours
    for hours, names in {
        (0, 6): "凌晨 midnight",
        (0, 12): "am morning 早上 早晨 上午 早",
        (12, 13): "noon 中午",
        (12, 18): "afternoon 下午",
        (12, 24): "pm",
        (18, 24): "evening night 傍晚 晚上 夜里 晚",
    }.items()
    for name in names.split()
}
_PART = re.compile(rf"(?<![a-z])({'|'.join(sorted(_PARTS_OF_DAY, key=len, reverse=True))})(?![a-z])")
_CLOCK = re.compile(
    r"(?<![\d:])(?P<hour>\d\d?)(?:"
    r":(?P<minute>\d\d)(?::(?P<second>\d\d))?"
    r"|(?P<spoken>[点时])(?:[钟整]|(?P<past>半|[13]刻|\d\d?)分?)?"
    r"|(?= ?[ap]m\b))(?![\d:])"
)
_FRACTIONS = {"半": 30, "1刻": 15, "3刻": 45}
_WITH_ZONE = re.compile(r"\d{4}.*\d:\d\d.*(?:z|utc|gmt|[+-]\d\d(?::?\d\d)?)")
_NUMBER, _NUMERAL = rf"(?:\d{{1,3}}|an?|{'|'.join(_COUNTS)})", rf"[\d{_DIGITS}十半]{{1,3}}"
_MONTH, _WEEKDAY = "(?:" + "|".join(_MONTHS) + ")", "(?:" + "|".join(_WEEKDAYS) + ")"
_VAGUE = {
    **dict.fromkeys(("recently", "lately", "最近", "近期"), "past 14d"),
    **dict.fromkeys(
        ("the other day", "a few days ago", "前几天", "这几天", "前二天", "这二天"),
        "past 7d",
    ),
}
_DAY_OF_MONTH = r"\d\d?(?:st|nd|rd|th)?"
_IN_ENGLISH = (
    r"\d{4}-\d\d-\d\d|(?:day before )?yesterday|today|last night|this (?:morning|afternoon)",
    rf"(?:last |this )?(?<!next )(?<!every )(?<!each )(?<!coming ){_WEEKDAY}",
    rf"(?:last|this|over the) weekend|(?:last|this) (?:week|month|year|{_MONTH})",
    rf"(?:last|past) {_NUMBER} (?:day|week|month)s|past (?:week|month|year)",
    rf"{_NUMBER} (?:day|week|month|year)s? ago|recently|lately|the other day|a few days ago",
    rf"(?:{_MONTH} {_DAY_OF_MONTH}|{_DAY_OF_MONTH} (?:of )?{_MONTH})(?:,? \d{{4}})?",
    rf"(?:in|during) (?:{_MONTH}(?:,? \d{{4}})?|20\d\d)",
)
_IN_CHINESE = (
    rf"(?:最近|过去) ?{_NUMERAL} ?个?(?:天|周|星期|月)|{_NUMERAL} ?个?(?:天|周|星期|月|年)前",
    r"大?前天|昨[天日晚]|今[天日早]|(?<![每下个])(?:(?:上+|这|本)个?)?(?:周|星期|礼拜)[一二三四五六日天末]",
    r"(?:上+|这|本)个?(?:周|星期|礼拜|月)",
    rf"(?:\d{{4}} ?年 ?|[今去]年)?{_NUMERAL} ?月(?:份| ?{_NUMERAL} ?[日号])?",
    r"[今去前]年|最近|近期|[前这][几二]天",
)
_NAMED = re.compile(rf"(?i)(?<![a-z0-9])(?:{'|'.join(_IN_ENGLISH)})(?![a-z0-9])|{'|'.join(_IN_CHINESE)}")
_MOST_NAMED = 4


@dataclass(frozen=True)
class Period:
    """`yesterday` lasts a day, `14:30` a minute, and `2h` no time. `end` is its last second."""

    start: datetime
    end: datetime


class _UnclearError(Exception):
    """Its text ends a sentence that starts with what was typed."""


def read_time(
    typed: str, now: datetime, zone: tzinfo | None = None, *, may_be_ahead: bool = False
) -> Period | None:
    """None if `typed` is no time at all. Raises for one that is ambiguous, impossible or still to come.

    The default `zone` is this device's, with its summer time.
    """
    try:
        found = _exact(fold(typed).strip(), zone) or _period(_plain(typed), now.astimezone(zone), zone)
        if found and found.start > now and not may_be_ahead:
            raise _UnclearError(
                f"is in the future: that is {found.start.astimezone(zone):%Y-%m-%d %H:%M}, and by this "
                f"device's clock it is {now.astimezone(zone):%Y-%m-%d %H:%M}. Give an earlier time or day."
            )
    except _UnclearError as error:
        raise UsageError(f"`{typed.strip()}` {error}") from None
    except (ValueError, OverflowError, OSError):
        raise UsageError(f"`{typed.strip()}` names a day or an hour that does not exist.") from None
    return found


def read_period(
    typed: str, now: datetime, zone: tzinfo | None = None, *, may_be_ahead: bool = False
) -> Period | None:
    """As `read_time`, and also a weekend, a month or a year. `dec` and `2026` may be commits elsewhere."""
    with contextlib.suppress(ValueError, OverflowError, OSError):
        if days := _weekend_month_or_year(_plain(typed), now.astimezone(zone).date()):
            start = datetime.combine(days[0], time())
            ends = (start, start + timedelta(days[1], -1))
            found = Period(*(moment.replace(tzinfo=zone).astimezone(zone) for moment in ends))
            if found.start > now and not may_be_ahead:
                raise UsageError(f"`{typed.strip()}` is in the future. Give an earlier time or day.")
            return found
    return read_time(typed, now, zone, may_be_ahead=may_be_ahead)


def period_in(text: str, now: datetime, zone: tzinfo | None = None) -> tuple[Period | None, str, str]:
    """The first day or period of the past that a sentence names, its words, and the sentence without them."""
    text = unicodedata.normalize("NFKC", text)
    for found in itertools.islice(_NAMED.finditer(text.translate(_SIMPLIFIED)), _MOST_NAMED):
        phrase = re.sub("^(?:in|during|over) (?:the )?", "", found[0].lower().strip())
        with contextlib.suppress(UsageError):
            if period := read_period(_VAGUE.get(phrase, phrase), now, zone):
                if period.start == period.end:
                    period = _around(
                        period.start, now, is_since=not re.search("ago|前$", _VAGUE.get(phrase, phrase))
                    )
                return period, found[0], f"{text[: found.start()]} {text[found.end() :]}"
    return None, "", text


def _around(moment: datetime, now: datetime, *, is_since: bool) -> Period:
    """`The last three weeks` go on until now, and `three weeks ago` is some days either way."""
    margin = (now - moment) / 4
    return Period(moment, now) if is_since else Period(moment - margin, moment + margin)


def require_time(typed: str, now: datetime) -> Period:
    return _required(typed, read_time(typed, now))


def require_period(typed: str, now: datetime, *, may_be_ahead: bool) -> Period:
    return _required(typed, read_period(typed, now, may_be_ahead=may_be_ahead))


def _required(typed: str, found: Period | None) -> Period:
    if found is None:
        raise UsageError(f"`{typed.strip()}` is not a time that dsh-memsync can read. Try {EXAMPLES}.")
    return found


def _exact(text: str, zone: tzinfo | None) -> Period | None:
    """As programs write it: with its own zone."""
    moment = parse_date(text.upper(), is_local=True) if _WITH_ZONE.fullmatch(text) else None
    if moment is None:
        return None
    has_seconds = re.search(r"(?<![+:])\d\d:\d\d:\d\d", text)
    return Period(
        moment.astimezone(zone), moment.astimezone(zone) + timedelta(seconds=0 if has_seconds else 59)
    )


def _plain(typed: str) -> str:
    """With digits for numbers, and one wording for each thing."""
    text = fold(typed).strip().strip("'\"‘’“”。").translate(_SIMPLIFIED)
    # In 周一9点 and 周一九点 the day's number ends after one digit.
    text = re.sub(
        r"(周|星期|礼拜)([一二三四五六日天])(?=[\d一二三四五六七八九十早上中下晚凌傍夜 ])", r"\1\2;", text
    )
    text = re.sub(r"(?<=\d) (?=[一二三四五六七八九十])", ";", text)
    text = re.sub(rf"[{_DIGITS}十]+", lambda found: _number(found[0]), text)
    text = re.sub(rf"\b({'|'.join(_COUNTS)})\b", lambda found: str(_COUNTS.index(found[0]) + 1), text)
    for pattern, replacement in _REWORDINGS:
        text = re.sub(pattern, replacement, text)
    return text.replace(";", " ").strip()


def _number(numeral: str) -> str:
    tens, ten, ones = numeral.translate(str.maketrans(_DIGITS, "0123456789")).partition("十")
    return f"{tens or 1}{ones or 0}" if ten else tens


def _period(text: str, now: datetime, zone: tzinfo | None) -> Period | None:
    if (seconds := _seconds_ago(text)) is not None:
        moment = datetime.fromtimestamp(now.timestamp() - seconds, zone).astimezone(zone)
        return Period(moment, moment)
    clock, part = _CLOCK.search(text), _PART.search(text)
    rest = _PART.sub(" ", _CLOCK.sub(" ", text, count=1), count=1).strip()
    days = _days(rest, now.date()) if rest or not (clock or part) else (now.date(), 1)
    if days is None or ((clock or part) and days[1] > 1):
        return None
    midnight = datetime.combine(days[0], time())
    if clock:
        start = midnight + _time_of_day(clock, part[0] if part else "", now.replace(tzinfo=None) - midnight)
        length = 1 if clock["second"] else _MINUTE
    else:
        first, last = _PARTS_OF_DAY[part[0]] if part else (0, 24 * days[1])
        start, length = midnight + timedelta(hours=first), (last - first) * _HOUR
    # When the clocks go back an hour comes twice, and the period takes in both.
    end = (start + timedelta(seconds=length - 1)).replace(fold=1)
    return Period(*(moment.replace(tzinfo=zone).astimezone(zone) for moment in (start, end)))


def _seconds_ago(text: str) -> float | None:
    if text in ("now", "现在"):
        return 0
    text = re.sub(r"^(last|past) (?=hour|minute)|^past (?=[a-z])", "1 ", text)
    amounts = re.sub(r"^(last |past |最近|过去|-)|( ?ago|[以之]?前|内)$", "", text)
    # With no word for "ago", 12月 and 2026年 are dates.
    if re.sub(r"and|[ .]", "", _AMOUNT.sub("", amounts)) or (amounts == text and re.search("[年月]", text)):
        return None
    return (
        sum(float(n) * _UNITS[unit] for n, unit in _AMOUNT.findall(amounts))
        if _AMOUNT.search(amounts)
        else None
    )


def _time_of_day(clock: re.Match[str], part: str, elapsed: timedelta) -> timedelta:
    """`elapsed` is how long ago that day began."""
    hour, past = int(clock["hour"]), clock["minute"] or clock["past"] or "0"
    minute, second = _FRACTIONS.get(past) or int(past), int(clock["second"] or 0)
    time(hour, minute, second)
    first, last = _PARTS_OF_DAY.get(part, (0, 24))
    if part and hour <= 12:
        if last <= 12:
            hour %= 12
        elif first == 18 and (hour == 12 or hour < 5):  # 晚上12点 is the night's middle, on the next day
            hour = 24 + hour % 12
        elif last != 13 or hour < 10:  # 中午11点 is before noon
            hour = hour % 12 + 12
    elif clock["spoken"] and 0 < hour < 12 and elapsed >= timedelta(hours=hour + 12, minutes=minute):
        raise _UnclearError(
            f"may be {hour}:{minute:02} or {hour + 12}:{minute:02}. Give one, or add 上午 or 下午."
        )
    return timedelta(hours=hour, minutes=minute, seconds=second)


def _days(text: str, today: date) -> tuple[date, int] | None:
    """The first day, and how many there are."""
    monday = today - timedelta(today.weekday())
    if text in _DAYS_BACK:
        return today - timedelta(_DAYS_BACK[text]), 1
    if found := re.fullmatch(r"(\d+) ?(?:days? ago|天前)", text):
        return today - timedelta(int(found[1])), 1
    if found := re.fullmatch(r"(?:this |last |(?:本|这|上+))(week|month|周|月)([1-7])?", text):
        back = text.count("上") + text.startswith("last")
        if found[1] in ("week", "周"):
            return monday + timedelta(int(found[2] or 1) - 1, weeks=-back), 1 if found[2] else 7
        year, month = divmod(today.year * 12 + today.month - 1 - back, 12)
        return None if found[2] else (date(year, month + 1, 1), calendar.monthrange(year, month + 1)[1])
    name = re.sub("^(this|last) ", "", text)
    if weekday := int(name[1]) if re.fullmatch("周[1-7]", name) else _place_in(_WEEKDAYS, name):
        back = (today.isoweekday() - weekday) % 7
        return today - timedelta(back or 7 * text.startswith("last")), 1
    if re.match(r"tomorrow|next |明天|后天|下周|下月", text):
        raise _UnclearError("is in the future. Give an earlier time or day.")
    day = _date(text, today)
    return (day, 1) if day else None


def _weekend_month_or_year(text: str, today: date) -> tuple[date, int] | None:
    if re.fullmatch("(?:last |this )?weekend|[上这本]?周末", text):
        saturday = today - timedelta((today.weekday() + 2) % 7)
        is_on = today.weekday() > 4
        if not is_on and text.startswith(("this", "这", "本")):
            return None
        return saturday - timedelta(7 * (is_on and text.startswith(("last", "上")))), 2
    years = {"this year": 0, "今年": 0, "last year": 1, "去年": 1, "前年": 2}
    text = re.sub("|".join(years), lambda found: f"{today.year - years[found[0]]}年", text)
    if found := re.fullmatch(r"((?:19|20)\d\d)年?", text):
        return date(int(found[1]), 1, 1), 365 + calendar.isleap(int(found[1]))
    found = re.fullmatch(
        r"(?:([12]\d{3})[年-])?(\d\d?)(?:月份?|(?<=-\d\d))|(?:last |this )?([a-z]+)(?: ([12]\d{3}))?", text
    )
    if not (found and (month := int(found[2] or _place_in(_MONTHS, found[3])))):
        return None
    year = int(found[1] or found[4] or today.year - (month + text.startswith("last") > today.month))
    return date(year, month, 1), calendar.monthrange(year, month)[1]


def _place_in(names: tuple[str, ...], typed: str) -> int:
    """From 1, or 0. Three letters are enough."""
    typed = typed.removesuffix(".")
    return next((n for n, name in enumerate(names, 1) if len(typed) > 2 and name.startswith(typed)), 0)


def _date(text: str, today: date) -> date | None:
    found = re.fullmatch(r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)[日号]?", text)
    if found := found or re.fullmatch(r"(\d{4})(\d\d)(\d\d)", text):
        return date(*map(int, found.groups()))
    if re.fullmatch(r"\d\d?[-/.]\d\d?([-/.]\d{2,4})?", text):
        raise _UnclearError(
            f"is ambiguous: the day or the month may be first. Write it with the year first, as {today}."
        )
    if text.isdecimal() and len(text) < 4:
        raise _UnclearError(f"has no unit. Write {text}m for minutes, {text}h for hours or {text}d for days.")
    patterns = (
        r"(?P<month>\d\d?)月(?P<day>\d\d?)[日号]?",
        r"(?P<month>[a-z.]+) ?(?P<day>\d\d?)(?: (?P<year>\d{4}))?",
        r"(?P<day>\d\d?) ?(?P<month>[a-z.]+)(?: (?P<year>\d{4}))?",
    )
    named = next((found.groupdict() for pattern in patterns if (found := re.fullmatch(pattern, text))), None)
    if not named or not (named["month"].isdecimal() or _place_in(_MONTHS, named["month"])):
        return None
    month = _place_in(_MONTHS, named["month"]) or int(named["month"])
    # In January, 12月28日 is last year's. A day that is only a little ahead is a slip.
    year = named.get("year") or today.year - (month - today.month > 6)
    return date(int(year), month, int(named["day"]))
