//! The stored form of seek points, which `docs/cutouts.md` specifies.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::bits;

const VERSION: u8 = 1;
/// The version, the checksum and the length of the bitmap's table.
pub(super) const HEADER_BYTES: usize = 9;

/// One field's seek points.
#[derive(Clone, Copy, Debug, Default)]
pub struct SeekTables<'a> {
    pub(super) bitmap: &'a [u8],
    pub packing: &'a [u8],
}

impl<'a> SeekTables<'a> {
    /// Empty if `bytes` are damaged, of another version or for another `fingerprint`: seek points
    /// only save work, so a field reads without them.
    pub(super) fn open(bytes: &'a [u8], fingerprint: u64) -> Self {
        let open = || {
            let (checksum, body) = bytes.strip_prefix(&[VERSION])?.split_first_chunk()?;
            let (length, tables) = body.split_first_chunk()?;
            let (bitmap, packing) = tables.split_at_checked(u32::from_be_bytes(*length) as usize)?;
            (*checksum == self::checksum(body, fingerprint)).then_some(Self { bitmap, packing })
        };
        open().unwrap_or_default()
    }

    pub(super) fn seal(self, fingerprint: u64) -> Vec<u8> {
        if self.bitmap.is_empty() && self.packing.is_empty() {
            return Vec::new();
        }
        let body = [&(self.bitmap.len() as u32).to_be_bytes(), self.bitmap, self.packing].concat();
        [&[VERSION][..], &checksum(&body, fingerprint), &body].concat()
    }
}

fn checksum(body: &[u8], fingerprint: u64) -> [u8; 4] {
    (xxh3_64_with_seed(body, fingerprint) as u32).to_be_bytes()
}

/// Rows of `N` numbers, each column packed in as few bits as it needs, read without unpacking.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Table<'a, const N: usize> {
    rows: usize,
    widths: [u8; N],
    row_bits: usize,
    bytes: &'a [u8],
}

impl<'a, const N: usize> Table<'a, N> {
    const HEADER_BYTES: usize = 4 + N;
    /// Above any count of values or bits, and low enough that sums cannot overflow.
    const MAX_WIDTH: u8 = 40;

    /// A table with no rows if `bytes` are not one.
    pub(crate) fn open(bytes: &'a [u8]) -> Self {
        let open = || {
            let (rows, rest) = bytes.split_first_chunk()?;
            let (&widths, bytes) = rest.split_first_chunk::<N>()?;
            let (rows, row_bits) = (u32::from_be_bytes(*rows) as usize, row_bits(widths));
            let sound = widths.iter().all(|&width| width <= Self::MAX_WIDTH)
                && row_bits > 0
                && (rows * row_bits).div_ceil(8) == bytes.len();
            sound.then_some(Self { rows, widths, row_bits, bytes })
        };
        open().unwrap_or(Self { rows: 0, widths: [0; N], row_bits: 0, bytes: &[] })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rows == 0
    }

    pub(crate) fn get(&self, row: usize) -> Option<[usize; N]> {
        let mut bit = (row < self.rows).then(|| row * self.row_bits)?;
        Some(self.widths.map(|width| {
            bit += usize::from(width);
            self.number(bit - usize::from(width), width)
        }))
    }

    pub(crate) fn last(&self) -> Option<[usize; N]> {
        self.get(self.rows.checked_sub(1)?)
    }

    /// The number of rows whose first column, which rises, is at most `key`.
    pub(crate) fn rows_up_to(&self, key: usize) -> usize {
        let (mut low, mut length) = (0, self.rows);
        while length > 0 {
            let half = length / 2;
            let beyond = self.number((low + half) * self.row_bits, self.widths[0]) > key;
            (low, length) = if beyond { (low, half) } else { (low + half + 1, length - half - 1) };
        }
        low
    }

    /// The last row whose first column is at most `key`.
    pub(crate) fn at_or_before(&self, key: usize) -> Option<[usize; N]> {
        self.get(self.rows_up_to(key).checked_sub(1)?)
    }

    /// The first row whose first column is at least `key`.
    pub(crate) fn at_or_after(&self, key: usize) -> Option<[usize; N]> {
        self.get(key.checked_sub(1).map_or(0, |before| self.rows_up_to(before)))
    }

    fn number(&self, bit: usize, width: u8) -> usize {
        (bits::peek(self.bytes, bit) >> 1 >> (63 - width)) as usize
    }

    /// Packs as many of `rows` as fit in `budget` bytes, the last among them, evenly spread in
    /// `cost`, which rises. Empty if fewer than two fit.
    pub(crate) fn pack_within(
        rows: &[[usize; N]],
        budget: usize,
        cost: impl Fn(&[usize; N]) -> usize,
    ) -> Vec<u8> {
        let room =
            budget.saturating_sub(Self::HEADER_BYTES).saturating_mul(8) / row_bits(widths(rows)).max(1);
        let (room, total) = (room.min(rows.len()), rows.last().map_or(0, &cost));
        if room < 2 {
            return Vec::new();
        } else if room == rows.len() {
            return Self::pack(rows);
        }
        let share = |n: usize| (total as u128 * n as u128 / room as u128) as usize;
        let mut kept: Vec<_> =
            (1..room).map(|n| rows[rows.partition_point(|row| cost(row) < share(n))]).collect();
        kept.extend(rows.last());
        kept.dedup();
        Self::pack(&kept)
    }

    pub(crate) fn pack(rows: &[[usize; N]]) -> Vec<u8> {
        let widths = widths(rows);
        let mut bytes = [&(rows.len() as u32).to_be_bytes()[..], &widths].concat();
        let (mut pending, mut count) = (0u64, 0);
        for (&number, width) in rows.iter().flat_map(|row| row.iter().zip(widths)) {
            (pending, count) = (pending << width | number as u64, count + width);
            while count >= 8 {
                count -= 8;
                bytes.push((pending >> count) as u8);
            }
        }
        bytes.extend((count > 0).then(|| (pending << (8 - count)) as u8));
        bytes
    }
}

fn widths<const N: usize>(rows: &[[usize; N]]) -> [u8; N] {
    std::array::from_fn(|column| {
        let seen = rows.iter().fold(0, |seen, row| seen | row[column]);
        (usize::BITS - seen.leading_zeros()) as u8
    })
}

fn row_bits<const N: usize>(widths: [u8; N]) -> usize {
    widths.into_iter().map(usize::from).sum()
}
