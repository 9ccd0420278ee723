//! Selections, plans and typed reads, on the messages of `fetch`'s tests.

use super::*;
use crate::ErrorKind;
use crate::fetch::tests::{COLUMNS, Forecast, ROWS, value};
use crate::parallel::Unmonitored;

/// Picks from `t`, whose dimensions are time, step, level, latitude and longitude.
fn picks(steps: &[usize], rows: Pick, columns: Pick, paired: bool) -> Picks {
    let only = || Pick::range(0..1);
    Picks { axes: vec![only(), Pick::List(steps.into()), only(), rows, columns], paired }
}

fn read<T: Element>(reader: &Reader, name: &str, picks: &Picks) -> Result<Vec<T>> {
    let mut out = vec![T::zeroed(); picks.shape().iter().product()];
    reader.read_as(reader.array(name)?, picks, &mut out, &Unmonitored).map(|()| out)
}

#[test]
fn any_picks_give_the_values_at_their_indices() {
    let (forecast, mut random) = (Forecast::new(&[2, 0, 1]), fastrand::Rng::with_seed(1));
    for round in 0..40 {
        let count = random.usize(1..5);
        let steps: Vec<_> = (0..random.usize(1..4)).map(|_| random.usize(..3)).collect();
        let [rows, columns] = [ROWS, COLUMNS].map(|length| {
            if random.bool() {
                Pick::Stride { start: random.usize(..length - 40), step: random.usize(..10), count }
            } else {
                Pick::List((0..count).map(|_| random.usize(..length)).collect())
            }
        });
        let paired = round % 2 == 1;
        let mut expected = Vec::new();
        for &step in &steps {
            for (at, row) in rows.indices().enumerate() {
                let taken = columns.indices().enumerate().filter(|(other, _)| !paired || *other == at);
                expected.extend(taken.map(|(_, column)| value(step as u32, row * COLUMNS + column)));
            }
        }
        let picks = picks(&steps, rows, columns, paired);
        assert_eq!(read::<f32>(&forecast.reader, "t", &picks).unwrap(), expected, "{picks:?}");
    }
}

#[test]
fn a_plan_goes_through_a_file_in_order_and_asks_for_no_part_of_a_whole_field() {
    let Forecast { reader, .. } = &Forecast::new(&[2, 0, 1]);
    let t = reader.array("t").unwrap();
    let plan = reader.plan(t, t.variable().unwrap(), &Picks::all(&t.shape)).unwrap();
    assert!(plan.query.part.is_none());
    assert_eq!(plan.jobs("abc".chars()), [(2, 'c'), (0, 'a'), (1, 'b')]);
}

#[test]
fn a_variable_reads_as_either_float_and_a_coordinate_as_its_own_type() {
    let Forecast { reader, .. } = &Forecast::new(&[0, 1]);
    let corner = picks(&[1], Pick::range(1..2), Pick::range(2..3), false);
    assert_eq!(read::<f64>(reader, "t", &corner).unwrap(), [f64::from(value(1, COLUMNS + 2))]);
    assert_eq!(read::<i64>(reader, "t", &corner).unwrap_err().kind(), ErrorKind::Usage);
    assert_eq!(read::<i64>(reader, "step", &Picks::all(&[2])).unwrap(), [0, 3600]);
    assert_eq!(read::<f64>(reader, "step", &Picks::all(&[2])).unwrap_err().kind(), ErrorKind::Usage);
}

#[test]
fn picks_that_do_not_fit_are_refused() {
    let Forecast { reader, .. } = &Forecast::new(&[0]);
    let first = |count| Pick::range(0..count);
    for picks in [
        picks(&[1], first(1), first(1), false),
        picks(&[0], first(ROWS + 1), first(1), false),
        picks(&[0], first(2), first(3), true),
        Picks::all(&[1, 1]),
    ] {
        assert_eq!(read::<f32>(reader, "t", &picks).unwrap_err().kind(), ErrorKind::Usage, "{picks:?}");
    }
}
