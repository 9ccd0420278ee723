//! Where a packing puts its numbers: scaling, bitmap, order and selection happen behind it.

use std::ops::Range;

/// `(R + X * 2^E) * 10^-D`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scale {
    pub(crate) reference: f64,
    pub(crate) binary: f64,
    pub(crate) decimal: f64,
}

impl Scale {
    /// Leaves numbers as they are.
    pub(crate) const IDENTITY: Self = Self { reference: 0.0, binary: 1.0, decimal: 1.0 };

    /// R, E and D from their usual octets in either edition.
    pub(crate) fn parse(headers: &crate::grib::Headers<'_>) -> crate::Result<Self> {
        todo!()
    }
}

/// Takes coded values (those that the bitmap keeps) in rising order, a cache-sized block at a time.
///
/// `first` counts coded values. Blocks must cover all that is wanted, and may cover more.
pub(crate) trait Sink {
    /// Packed integers, to be scaled.
    fn integers(&mut self, first: usize, values: &[u32]);
    /// Signed integers, to be scaled.
    fn signed(&mut self, first: usize, values: &[i32]);
    /// Finished values; NaN is missing.
    fn reals(&mut self, first: usize, values: &[f64]);
    /// One finished value, `count` times.
    fn run(&mut self, first: usize, count: usize, value: f64);
}

/// What a packing is asked to unpack.
pub(crate) struct Job<'a> {
    /// The file's held bytes.
    pub(crate) held: &'a dyn crate::source::Held,
    /// As `Headers::data`.
    pub(crate) data: Range<u64>,
    /// The number of coded values in the field.
    pub(crate) count: usize,
    /// The coded values that are wanted: sorted, disjoint and never empty.
    pub(crate) wanted: &'a [Range<usize>],
    /// The bitmap, if there is one and all of it is held, as it is when there are no seek points.
    pub(crate) bitmap: Option<&'a [u8]>,
    /// This packing's share of the seek points; may be empty.
    pub(crate) seek_points: &'a [u8],
    /// Whether the work may be split across the pool.
    pub(crate) split: bool,
}

impl<'a> Job<'a> {
    /// All of the data, for packings that keep the default [`Packing::missing_ranges`].
    pub(crate) fn whole(&self) -> crate::Result<&'a [u8]> {
        self.held
            .range(self.data.clone())
            .ok_or_else(|| crate::Error::damaged("the data section is cut short"))
    }
}

/// One way of packing values, with its parameters checked.
pub(crate) trait Packing: Send + Sync {
    /// How the sink scales integers.
    fn scale(&self) -> Scale;

    /// The ranges of the file to hold next; none once [`Self::unpack`] can run.
    fn missing_ranges(&self, job: &Job<'_>) -> crate::Result<Vec<Range<u64>>> {
        Ok(if job.whole().is_ok() { Vec::new() } else { vec![job.data.clone()] })
    }

    /// Gives the sink every wanted value, or fails.
    fn unpack(&self, job: &Job<'_>, sink: &mut dyn Sink) -> crate::Result<()>;
}
