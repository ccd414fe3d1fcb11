"""Dates as pandas writes them, and their features by docs/dates.md from pandas' calendar."""

import ctypes
import json
import unittest

import numpy as np
import pandas as pd
from library import LibraryCase

MEDIAN, SCALE, LEAST, MOST = 1e9, 5e8, -3e8, 2e9
BUILD_MODEL = ctypes.CFUNCTYPE(*[ctypes.c_void_p] * 4)


def expected_rows(times):
    seconds = ((times - pd.Timestamp(0)) / pd.Timedelta(seconds=1)).to_numpy()
    trend = (seconds.clip(LEAST, MOST) - MEDIAN) / SCALE
    of_month = (times.day - 1) / times.days_in_month
    shares = [
        (times - times.normalize()) / pd.Timedelta(days=1),
        times.day_of_week / 7,
        of_month,
        (times.month - 1 + of_month) / 12,
    ]
    waves = [wave(2 * np.pi * share) for share in shares for wave in (np.sin, np.cos)]
    steps = [times.hour + 1, times.day_of_week + 1, times.month]
    return np.column_stack([trend / np.sqrt(1 + trend**2 / 9), *waves, *steps])


def texts(*values):
    return (ctypes.c_char_p * len(values))(*[str(value).encode() for value in values])


class Dates(LibraryCase):
    def setUp(self):
        super().setUp()
        seconds = np.random.default_rng(0).integers(-6e8, 2.4e9, 300)
        self.times = pd.to_datetime(seconds, unit="s")

    def agrees(self, cells, times, order="auto", unit="none"):
        cycles = ["time of day", "weekday", "day of month", "time of year"]
        date = {"order": order, "unit": unit, "first_year": 1950, "cycles": cycles}
        column = {"name": "when", "kind": "date", "median": MEDIAN, "scale": SCALE}
        inputs = {
            "columns": [column | {"date": date | {"least": LEAST, "most": MOST}}],
            "features": {"numbers": 9, "categories": [25, 8, 13], "texts": []},
        }
        description = json.dumps({"inputs": inputs, "outputs": {"classes": ["a", "b"]}})
        build = BUILD_MODEL(lambda context, *_: self.call("sequential", context))
        predictor = self.call("predictor_new_with", self.context, description, build, None)
        rows = self.call(
            "encode_rows", predictor, 1, texts("when"), len(cells), texts(*cells), None
        )
        np.testing.assert_allclose(self.copy(rows), expected_rows(times), rtol=0, atol=2e-6)

    def test_patterns(self):
        for order, pattern in [
            ("auto", "%Y%m%dT%H%M%S"),
            ("auto", "%d-%b-%y %I.%M.%S.%f %p"),
            ("auto", "%A, %B %d, %Y %I:%M %p"),
            ("auto", "%a %b %e %H:%M:%S %Y"),
            ("auto", "%Y年%m月%d日"),
            ("dmy", "%d.%m.%Y %H:%M"),
            ("mdy", "%m/%d/%y %I:%M:%S %p"),
            ("ymd", "%y-%m-%d"),
        ]:
            with self.subTest(pattern):
                cells = self.times.strftime(pattern)
                unit = "s" if "%S" in pattern else "min" if "%M" in pattern else "D"
                self.agrees(cells, self.times.floor(unit), order)

    def test_the_clock_of_a_zone_counts_and_not_its_offset(self):
        recent = self.times[self.times.year > 1980] + pd.Timedelta(microseconds=250)
        for zone in "UTC", "America/New_York", "Asia/Kolkata":
            local = recent.tz_localize("UTC").tz_convert(zone)
            self.agrees(local.astype(str), local.tz_localize(None))
            self.agrees([time.isoformat() for time in local], local.tz_localize(None))

    def test_periods_start_on_their_first_day(self):
        for period in "MQ":
            periods = self.times.to_period(period)
            self.agrees(periods.astype(str), periods.start_time)

    def test_numbers(self):
        for unit, name in ("s", "seconds"), ("ms", "milliseconds"), ("ns", "nanoseconds"):
            self.agrees(self.times.as_unit(unit).asi8, self.times, unit=name)
        serials = (self.times - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)
        self.agrees(serials.round(6), self.times, unit="serial")
        self.agrees(self.times.strftime("%Y%m%d%H%M%S"), self.times, unit="digits")


if __name__ == "__main__":
    unittest.main()
