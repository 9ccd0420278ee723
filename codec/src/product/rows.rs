//! Binary search in the sorted, tab-separated text of `tables/`, which needs no parsing up front.

/// The cells after the first, of each row whose first cell is `key`.
pub(crate) fn matching<'t>(table: &'t str, key: &str) -> impl Iterator<Item = &'t str> {
    table[first_at_least(table, key)..]
        .lines()
        .map_while(move |row| row.strip_prefix(key)?.strip_prefix('\t'))
}

/// The cells after the first of the row for `key`, empty where the row ends early.
pub(crate) fn find<'t, const N: usize>(table: &'t str, key: &str) -> Option<[&'t str; N]> {
    matching(table, key).next().map(cells)
}

/// The first `N` cells of a row, empty where it ends early.
pub(crate) fn cells<const N: usize>(row: &str) -> [&str; N] {
    let mut cells = row.split('\t');
    std::array::from_fn(|_| cells.next().unwrap_or_default())
}

/// The offset of the first row whose first cell is not less than `key`.
fn first_at_least(table: &str, key: &str) -> usize {
    let bytes = table.as_bytes();
    let (mut low, mut high) = (0, bytes.len());
    while low < high {
        let middle = low.midpoint(high);
        let start = bytes[low..middle].iter().rposition(|&byte| byte == b'\n').map_or(low, |at| low + at + 1);
        // A tab sorts below every character of a key, so the rest of the table compares as its first cell.
        if &bytes[start..] < key.as_bytes() {
            low = table[start..].find('\n').map_or(bytes.len(), |at| start + at + 1);
        } else {
            high = start;
        }
    }
    low
}
