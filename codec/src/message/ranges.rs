//! Merging ranges, of bytes or of values.

use std::ops::{Range, Sub};

/// Sorts `ranges`, and joins those that overlap, touch or are less than `gap` apart.
///
/// It works in place, and gives the start of the slice, where it leaves the result.
pub fn merge_ranges<T: Copy + Ord + Sub<Output = T>>(ranges: &mut [Range<T>], gap: T) -> &mut [Range<T>] {
    ranges.sort_unstable_by_key(|range| range.start);
    let mut count = 0;
    for at in 0..ranges.len() {
        let next = ranges[at].clone();
        match ranges[..count].last_mut() {
            Some(last) if next.start <= last.end || next.start - last.end < gap => {
                last.end = last.end.max(next.end);
            }
            _ => {
                ranges[count] = next;
                count += 1;
            }
        }
    }
    &mut ranges[..count]
}

#[cfg(test)]
mod tests {
    use super::merge_ranges;

    #[test]
    fn ranges_join_across_gaps_below_the_limit() {
        let ranges = [30..31, 0..10, 2..4, 10..12, 15..20];
        assert_eq!(merge_ranges(&mut ranges.clone(), 0), [0..12, 15..20, 30..31]);
        assert_eq!(merge_ranges(&mut ranges.clone(), 3), [0..12, 15..20, 30..31]);
        assert_eq!(merge_ranges(&mut ranges.clone(), 4), [0..20, 30..31]);
        assert_eq!(merge_ranges(&mut ranges.clone(), u64::MAX).len(), 1);
    }
}
