from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim
from hypothesis import given, settings
from hypothesis import strategies as st

from servers import PARIS
from sidings_components.timer.cron import Cron, Zone


def ticks(expression, start, count, zone="UTC"):
    cron, moment, found = Cron(expression), datetime.fromisoformat(start).replace(tzinfo=UTC), []
    while len(found) < count and (moment := cron.after(moment, Zone(zone))):
        found.append(moment.isoformat(" ")[:19].removesuffix(":00"))
    return found


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("30 2 * * *", ["01-06 02:30", "01-07 02:30"]),
        ("0 9 * * 1", ["01-12 09:00", "01-19 09:00"]),
        ("0 9 13 * fri", ["01-09 09:00", "01-13 09:00", "01-16 09:00"]),
        ("@monthly", ["02-01 00:00", "03-01 00:00"]),
        ("0 0 9 ? * 1", ["01-11 09:00", "01-18 09:00"]),
        ("0 0 9 ? * 2/3", ["01-08 09:00", "01-12 09:00"]),
        ("0 0 9 ? * SAT-MON", ["01-10 09:00", "01-11 09:00", "01-12 09:00", "01-17 09:00"]),
        ("0 0 9 * * MON-TUE", ["01-06 09:00", "01-12 09:00"]),
        ("0 0 9 ? * L", ["01-10 09:00", "01-17 09:00"]),
        ("0 30 10-11 ? * WED,FRI", ["01-07 10:30", "01-07 11:30", "01-09 10:30"]),
        ("0/25 * * * * ?", ["01-05 12:00:25", "01-05 12:00:50", "01-05 12:01"]),
        ("0 0 23-1 * * ?", ["01-05 23:00", "01-06 00:00", "01-06 01:00", "01-06 23:00"]),
        ("0 0 9 1/15 * ?", ["01-16 09:00", "01-31 09:00", "02-01 09:00"]),
        ("0 0 9 L * ?", ["01-31 09:00", "02-28 09:00"]),
        ("0 0 9 L-2 * ?", ["01-29 09:00", "02-26 09:00"]),
        ("0 0 9 LW * ?", ["01-30 09:00", "02-27 09:00", "03-31 09:00"]),
        ("0 0 9 15W * ?", ["01-15 09:00", "02-16 09:00"]),
        ("0 0 9 1W AUG ?", ["08-03 09:00"]),
        ("0 0 9 31W APR,MAY ?", ["05-29 09:00"]),
        ("0 0 9 ? * 6L", ["01-30 09:00", "02-27 09:00"]),
        ("0 0 9 ? * 6#3", ["01-16 09:00", "02-20 09:00"]),
    ],
)
def test_the_ticks_after_noon_on_monday_5_january(expression, expected):
    assert ticks(expression, "2026-01-05 12:00", len(expected)) == [f"2026-{each}" for each in expected]


def test_years_bound_a_schedule():
    assert ticks("0 0 0 1 1 ? 2005,2028,2150", "2026-01-05", 5) == ["2028-01-01 00:00", "2150-01-01 00:00"]
    assert ticks("0 0 0 29 2 ?", "2026-01-05", 1) == ["2028-02-29 00:00"]
    assert ticks("* * * 30W 2 ?", "2026-01-05", 1) == []


@pytest.mark.parametrize("expression", ["30 2 * * *", "0 30 2 * * ?"])
def test_a_time_of_day_comes_once_when_the_clocks_change(expression):
    assert ticks(expression, "2026-10-24 12:00", 2, "Europe/Paris") == ["2026-10-25 00:30", "2026-10-26 01:30"]
    assert ticks(expression, "2026-10-25 01:10", 1, "Europe/Paris") == ["2026-10-26 01:30"]
    assert ticks(expression, "2026-03-28 12:00", 2, "Europe/Paris") == ["2026-03-29 01:00", "2026-03-30 00:30"]


@pytest.mark.parametrize("day", ["2026-03-29", "2026-10-25"])
@pytest.mark.parametrize("expression", ["15,45 * * * *", "0 15/30 0/1 * * ?"])
def test_a_schedule_for_every_hour_keeps_its_pace_when_the_clocks_change(expression, day):
    expected = [f"{day} 0{hour}:{minute}" for hour in range(3) for minute in (15, 45)]
    assert ticks(expression, day, 6, "Europe/Paris") == expected


def test_the_default_zone_is_the_machines(set_time_zone):
    set_time_zone(PARIS)
    found = [ticks("30 2 * * *", start, 2, "") for start in ("2026-03-28 12:00", "2026-10-24 12:00")]
    assert found == [["2026-03-29 01:00", "2026-03-30 00:30"], ["2026-10-25 00:30", "2026-10-26 01:30"]]


@settings(max_examples=150)
@given(
    st.sampled_from(["*/20 * * * *", "7 * * * *", "0 3 * * *", "30 2 * * 0", "0,30 1-3 * * *"]),
    st.sampled_from([datetime(2026, 3, 28, 22, tzinfo=UTC), datetime(2026, 10, 24, 22, tzinfo=UTC)]),
    st.integers(0, 6 * 3600),
)
def test_unix_cron_agrees_with_cronsim_around_clock_changes(expression, evening, seconds):
    moment = evening + timedelta(seconds=seconds)
    theirs = (each.astimezone(UTC) for each in CronSim(expression, moment.astimezone(ZoneInfo("Europe/Paris"))))
    assert Cron(expression).after(moment, Zone("Europe/Paris")) == next(each for each in theirs if each > moment)


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("* * *", "five fields"),
        ("61 * * * *", "Bad minute"),
        ("0 0 25 * * ?", '"25" is no hour'),
        ("0 0 9 ? * 0", '"0" is no weekday'),
        ("0 0 9 * * 1-5", "number weekdays differently"),
        ("0 0 9 1 * MON", "write ?"),
        ("0 0/0 * * * ?", "no step for the minute"),
        ("0 0 9 30 FEB ?", "Bad day-of-month"),
        ("0 0 9 1,L * ?", '"L" is no day'),
    ],
)
def test_a_wrong_expression_says_why(expression, cause):
    with pytest.raises(ValueError) as raised:
        Cron(expression)
    assert cause in str(raised.value)
