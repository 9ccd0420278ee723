use super::calendar::{CodedDate, DAY, HOUR, Unit};
use super::runs::CodedRuns;
use super::{Runs, Series, Timing, key_list};
use crate::message::Octets;

fn midnight(digits: i64) -> i64 {
    CodedDate::from_digits(digits).seconds().unwrap()
}

fn monthly_bounds(reference: i64, valid: i64, days: i64, lead: i32) -> [i64; 2] {
    let timing = Timing {
        reference: Some(reference),
        step: valid - reference,
        window: days * DAY,
        lead_month: Some(lead),
    };
    timing.bounds().map(|bound| reference + bound)
}

#[test]
fn a_month_has_its_bounds_however_it_is_dated() {
    let [july, august, september] = [20_260_701, 20_260_801, 20_260_901].map(midnight);
    assert_eq!(monthly_bounds(july, september, 31, 2), [august, september]);
    assert_eq!(monthly_bounds(july, august, 31, 2), [august, september]);
    assert_eq!(monthly_bounds(july, august, 31, 1), [july, august]);
    // A run of 06 UTC has no whole July, so its first month is August.
    assert_eq!(monthly_bounds(july + 6 * HOUR, september, 31, 1), [august, september]);
    assert_eq!(monthly_bounds(july - 6 * DAY, august, 31, 1), [july, august]);
    // A month from the 15th is no calendar month.
    assert_eq!(
        monthly_bounds(july + 14 * DAY, august + 14 * DAY, 31, 1),
        [july + 14 * DAY, august + 14 * DAY]
    );
}

#[test]
fn a_climatology_spans_its_calendar_years() {
    let mut series = Series { edition: 1, centre: 7, ..Series::default() };
    let mut timing = Timing { reference: Some(midnight(19_910_101)), ..Timing::default() };
    let unit = Unit::from_grib1(2).unwrap();
    assert!(CodedRuns { indicator: 132, p1: 0, p2: 31, unit, count: 30 }.apply(&mut series, &mut timing));
    assert_eq!(timing.bounds(), [0, midnight(20_200_201) - midnight(19_910_101)]);
}

#[test]
fn no_coding_of_runs_overflows() {
    let extremes = [0, 1, 255, i64::from(i32::MAX)];
    for (centre, indicator, unit) in
        (0..3 * 28 * 16).map(|at| ([7, 34, 98][at % 3], 113 + at / 3 % 28, at / 84))
    {
        let Some(unit) = Unit::from_grib2(unit as u8) else { continue };
        for [p1, p2, count] in (0..64).map(|at| [at % 4, at / 4 % 4, at / 16].map(|at| extremes[at])) {
            let mut series = Series { centre, ..Series::default() };
            let mut timing = Timing { reference: Some(midnight(99_991_201)), ..Timing::default() };
            CodedRuns { indicator: indicator as u8, p1, p2, unit, count }.apply(&mut series, &mut timing);
            let [start, end] = timing.bounds();
            assert!(start <= end);
        }
    }
}

#[test]
fn only_unusual_steps_have_a_word() {
    let word = |start, end| Runs { start: start * HOUR, end: end * HOUR, interval: 6 * HOUR }.word();
    assert_eq!([word(0, 0), word(0, 6)], [None, None]);
    assert_eq!([word(6, 6), word(0, 3)].map(Option::unwrap), ["f6h", "f0to3h"]);
}

#[test]
fn a_list_of_keys_must_be_whole_and_be_text() {
    let read = |count: u8, text: &[u8]| {
        let section = [&[0, 0, 0, 0, 2, 1, 0, 1, 0, 0, 0, count, 0, 0, 0, 0, 0, 0, 8, 1], text].concat();
        key_list::read(&Octets::new(&section, "section 2"))
    };
    assert_eq!(read(5, b"a\0bc\0").as_deref(), Some("a\nbc"));
    assert_eq!([read(6, b"a\0bc\0"), read(2, b"a\x01"), read(0, b"")], [None, None, None]);
}
