//! GRIB's dates and units of time, as seconds.

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime};

pub const MINUTE: i64 = 60;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;
pub(crate) const YEAR: i64 = 365 * DAY;
/// The mean length of a month.
const MONTH: i64 = 2_629_746;
/// Well past any date that can be coded, and safe to add.
const LONGEST: i64 = 100_000 * YEAR;

const EPOCH: Date = Date::constant(1970, 1, 1);
/// Earlier years are placeholders, such as ICON's year 1.
const FIRST_REAL_YEAR: i64 = 1000;
const LAST_REAL_YEAR: i64 = 9999;

/// A date and time as coded, which may be no real one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CodedDate {
    pub(crate) year: i64,
    pub(crate) month: u8,
    pub(crate) day: u8,
    pub(crate) hour: u8,
    pub(crate) minute: u8,
    pub(crate) second: u8,
}

impl CodedDate {
    /// From the seven octets in which GRIB2 always codes a date.
    pub(crate) fn from_octets(octets: &[u8]) -> Option<Self> {
        let &[high, low, month, day, hour, minute, second] = octets.first_chunk()?;
        Some(Self { year: u16::from_be_bytes([high, low]).into(), month, day, hour, minute, second })
    }

    /// From the digits `YYYYMMDD`.
    pub fn from_digits(date: i64) -> Self {
        Self {
            year: date / 10_000,
            month: (date / 100 % 100) as u8,
            day: (date % 100) as u8,
            ..Self::default()
        }
    }

    /// The start of the month that has a time, in seconds since 1970.
    pub(crate) fn month_of(time: i64) -> Self {
        let time = datetime(time);
        Self { year: time.year().into(), month: time.month() as u8, day: 1, ..Self::default() }
    }

    /// Whether its month has such a day, and its day such a time.
    pub(crate) fn exists(self) -> bool {
        let is_day = |year| Date::new(year, self.month.cast_signed(), self.day.cast_signed()).is_ok();
        let fits = |count: u8, most: u8| count <= most || count == u8::MAX;
        self.year.try_into().is_ok_and(is_day)
            && fits(self.hour, 24)
            && fits(self.minute, 60)
            && fits(self.second, 60)
    }

    /// The date and time at some seconds since 1970.
    pub(crate) fn at(time: i64) -> Self {
        let at = datetime(time);
        let [day, hour, minute, second] =
            [at.day(), at.hour(), at.minute(), at.second()].map(i8::cast_unsigned);
        Self { day, hour, minute, second, ..Self::month_of(time) }
    }

    /// Seconds since 1970, unless the date is a placeholder. Hour 24 is the next midnight.
    pub fn seconds(self) -> Option<i64> {
        if self.year < FIRST_REAL_YEAR || !(1..=31).contains(&self.day) {
            return None;
        }
        let first = Date::new(self.year.try_into().ok()?, self.month.try_into().ok()?, 1).ok()?;
        let coded = |count: u8| if count == u8::MAX { 0 } else { i64::from(count) };
        let clock = coded(self.hour) * HOUR + coded(self.minute) * MINUTE + coded(self.second);
        Some(first.duration_since(EPOCH).as_secs() + i64::from(self.day - 1) * DAY + clock)
    }

    /// The digits `YYYYMMDDhhmm` of a placeholder that still says something, as a climatology's day does.
    pub(crate) fn nominal(self) -> Option<i64> {
        let year = if self.year <= LAST_REAL_YEAR { self.year.max(0) } else { 0 };
        let plain = year <= 1 && self.month <= 1 && self.day <= 1 && self.hour == 0 && self.minute == 0;
        let day = if self.day == u8::MAX { 0 } else { self.day };
        let digits = [self.month, day, self.hour, self.minute].map(i64::from);
        (!plain && self.month <= 12).then(|| digits.iter().fold(year, |number, pair| number * 100 + pair))
    }

    /// Whether it is midnight on the first of a month.
    pub(crate) fn starts_month(self) -> bool {
        (self.day, self.hour, self.minute, self.second) == (1, 0, 0, 0)
    }

    /// The same day and time, some months on.
    pub fn plus_months(self, months: i64) -> Self {
        let count = self.months() + months;
        Self { year: count.div_euclid(12), month: count.rem_euclid(12) as u8 + 1, ..self }
    }

    /// The lead of the calendar month of `target`, where the first whole month from `self` is 1.
    pub(crate) fn lead_month(self, target: Self) -> Option<i32> {
        (target.months() - self.months() + i64::from(self.starts_month())).try_into().ok()
    }

    /// As [`Self::lead_month`], if the `window` that ends `step` seconds on is one calendar month.
    pub(crate) fn lead_of_whole_month(self, step: i64, window: i64) -> Option<i32> {
        let end = self.seconds().filter(|_| (28 * DAY..=31 * DAY).contains(&window))? + step;
        let month = Self::month_of(end - window);
        let is_whole = (month.seconds()?, month.plus_months(1).seconds()?) == (end - window, end);
        self.lead_month(month).filter(|_| is_whole)
    }

    fn months(self) -> i64 {
        self.year * 12 + i64::from(self.month) - 1
    }
}

/// The date and time at some seconds since 1970, held within years -9999 to 9999.
pub fn datetime(seconds: i64) -> DateTime {
    DateTime::from(EPOCH).saturating_add(SignedDuration::from_secs(seconds))
}

/// The nearest whole number of months in some seconds.
pub fn whole_months(seconds: i64) -> i64 {
    seconds.saturating_add(MONTH / 2).div_euclid(MONTH)
}

/// The inverse of [`datetime`].
pub fn seconds(time: DateTime) -> i64 {
    time.duration_since(EPOCH.into()).as_secs()
}

/// The same day and time some months on, or the last day of a month that is too short.
pub(crate) fn months_later(time: i64, months: i64) -> Option<i64> {
    datetime(time).checked_add(jiff::Span::new().try_months(months).ok()?).ok().map(seconds)
}

/// A unit of time from GRIB2's code table 4.4.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Unit {
    /// Its length, with a month of 30 days and a year of 365, as ecCodes has them.
    pub(crate) seconds: i64,
    /// Its length in calendar months; 0 for the units below a month.
    pub(crate) months: i64,
}

impl Unit {
    pub(crate) const HOURS: Self = Self { seconds: HOUR, months: 0 };

    pub(crate) fn from_grib2(code: u8) -> Option<Self> {
        let (seconds, months) = match code {
            0 => (MINUTE, 0),
            1 => (HOUR, 0),
            2 => (DAY, 0),
            3 => (30 * DAY, 1),
            4 => (YEAR, 12),
            5 => (10 * YEAR, 120),
            6 => (30 * YEAR, 360),
            7 => (100 * YEAR, 1200),
            10 => (3 * HOUR, 0),
            11 => (6 * HOUR, 0),
            12 => (12 * HOUR, 0),
            13 | 254 => (1, 0),
            14 => (15 * MINUTE, 0),
            15 => (30 * MINUTE, 0),
            _ => return None,
        };
        Some(Self { seconds, months })
    }

    /// The time a [`span`] of these units later. Months and years are those of the calendar.
    pub(crate) fn later(self, time: i64, span: i64) -> Option<i64> {
        if self.months > 0 && span % self.seconds == 0 {
            months_later(time, span / self.seconds * self.months)
        } else {
            time.checked_add(span).filter(|_| span.abs() <= LONGEST)
        }
    }

    /// From GRIB1's table 4, which differs in two codes.
    pub(crate) fn from_grib1(code: u8) -> Option<Self> {
        Self::from_grib2(if matches!(code, 13 | 14) { code + 1 } else { code })
    }
}

/// `count` units in seconds. No time at all needs no unit, and producers leave that one unset.
pub(crate) fn span(count: i64, unit: Option<Unit>) -> crate::Result<i64> {
    match unit {
        _ if count == 0 => Ok(0),
        Some(unit) => (count.checked_mul(unit.seconds).filter(|seconds| seconds.abs() <= LONGEST))
            .ok_or_else(|| crate::Error::damaged("the forecast time is more than 100,000 years")),
        None => Err(crate::Error::damaged(format!("the forecast time, {count}, has no known unit"))),
    }
}
