//! The rules for windows and names. `tests/meaning` tries them on GRIB files.

use std::collections::BTreeSet;

use super::naming::Namespace;
use super::windows::{Role, Spans, Windows};
use crate::index::{Calendar, Window};
use crate::product::calendar::HOUR;

/// Windows by their start and end in hours.
fn hours(windows: &[(i64, i64)]) -> BTreeSet<Window> {
    windows.iter().map(|&(start, end)| (end * HOUR, (end - start) * HOUR)).collect()
}

fn dated(all: BTreeSet<Window>) -> Windows {
    Windows { all, calendar: Calendar::Dated }
}

fn as_set(spans: &Spans) -> BTreeSet<Window> {
    spans.iter().map(|(&step, &span)| (step, span)).collect()
}

#[test]
fn the_plain_name_has_buckets_but_no_running_total() {
    let cases: [[&[(i64, i64)]; 2]; 5] = [
        // ECMWF has only totals, and COSMO starts them with an empty one.
        [&[(0, 0), (0, 3), (0, 6)], &[]],
        // GFS's first bucket is a total too.
        [&[(0, 1), (0, 6), (6, 7)], &[(0, 7), (0, 12)]],
        // NAM empties its bucket every three hours.
        [&[(0, 1), (0, 2), (0, 3), (3, 4), (3, 5)], &[]],
        // HRRR's fourth hour is missing.
        [&[(0, 1), (1, 2), (2, 3)], &[(0, 2), (0, 3), (0, 4)]],
        // Sums over the last day, every six hours.
        [&[(0, 24), (6, 30), (12, 36)], &[(0, 48)]],
    ];
    for [plain, others] in cases {
        let windows = dated(hours(&[plain, others].concat()));
        assert_eq!(as_set(&windows.plain(None)), hours(plain), "{plain:?}");
    }
}

#[test]
fn months_are_never_totals() {
    let windows = Windows { all: [(1, 1), (2, 1), (3, 1), (3, 3)].into(), calendar: Calendar::Monthly };
    assert_eq!(windows.other_roles(&windows.plain(None)), [Role::Span(3)].into());
}

#[test]
fn every_window_has_a_variable_and_no_update_moves_one() {
    for seed in 0..500 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut windows, mut before) = (dated(BTreeSet::new()), BTreeSet::new());
        for _ in 0..6 {
            for _ in 0..rng.usize(1..5) {
                let unit = if rng.bool() { HOUR } else { HOUR / 4 };
                let end = rng.i64(0..12);
                let span = if rng.bool() { end } else { rng.i64(0..4) };
                windows.all.insert((end * unit, span * unit));
            }
            let plain = windows.plain(Some(&before));
            let (after, roles) = (as_set(&plain), windows.other_roles(&plain));
            assert!(before.is_subset(&after) && after.is_subset(&windows.all), "seed {seed}");
            let has_role = |&window: &Window| windows.roles_of(window).any(|role| roles.contains(&role));
            assert!(windows.all.difference(&after).all(has_role), "seed {seed}");
            // Opening the index again must find what the update found.
            assert_eq!(windows.plain(Some(&after)), plain, "seed {seed}");
            before = after;
        }
    }
}

#[test]
fn names_are_unique_and_fit_to_be_keys() {
    let mut namespace = Namespace::default();
    let names = ["t", "t", "t_2", "a/b", ""].map(|wanted| namespace.claim(wanted));
    assert_eq!(names, ["t", "t_2", "t_2_2", "a_b", "_2"]);
}
