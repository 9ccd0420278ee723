//! Decoding a message that is in memory: the work of `gribzarr.decode` and of the Zarr codec.

mod run;

use bytes::Bytes;
use run::SectionRun;
use xxhash_rust::xxh3::xxh3_128;

use super::Picks;
use super::fields::decode_alone;
use crate::dataset::CodecConfig;
use crate::decode::{Cutout, Field, Request, Sample};
use crate::grid::{Grid, GridDefinition, MAX_POINTS, PointOrder};
use crate::message::FetchedBytes;
use crate::message::Headers;
use crate::source::{self, Compression};
use crate::{Error, Result, message};

/// One field of a message, with its headers checked.
pub(crate) struct Message<'a> {
    bytes: &'a [u8],
    /// What `bytes` hold, if they are compressed.
    inflated: Option<Bytes>,
    config: &'a CodecConfig,
    field: Field,
    order: PointOrder,
    shape: Vec<usize>,
}

impl<'a> Message<'a> {
    /// Parses the first message in `bytes`, which may be a compressed file, or else a run of sections.
    ///
    /// `field` counts from 0, and may be left out if there is only one.
    pub(crate) fn parse(bytes: &'a [u8], field: Option<usize>, config: &'a CodecConfig) -> Result<Self> {
        let inflated = Self::inflate(bytes)?;
        let plain = inflated.as_deref().unwrap_or(bytes);
        let (field, order, shape) = match SectionRun::split(plain) {
            Some(run) => check(&run.headers()?, plain, config)?,
            None => check(choose(&message::fields_of_message(plain)?, field)?, plain, config)?,
        };
        if let Some(stated) = config.shape.as_ref().filter(|&stated| *stated != shape) {
            return Err(Error::damaged(format!("the field has shape {shape:?}, and its array {stated:?}")));
        }
        Ok(Self { bytes, inflated, config, field, order, shape })
    }

    /// Parses the first field of a message so that it decodes in the order in which its points are stored.
    pub(crate) fn parse_as_stored(bytes: &'a [u8], config: &'a CodecConfig) -> Result<(Self, Grid)> {
        let fields = message::fields_of_message(bytes)?;
        let headers = choose(&fields, Some(0))?;
        headers.check_uncut(bytes)?;
        let grid = Grid::new(&GridDefinition::of(headers)?)?;
        let mut order = PointOrder { alternating: false, ..grid.point_order(None) };
        if std::mem::take(&mut order.column_major) {
            std::mem::swap(&mut order.rows, &mut order.columns);
        }
        let (field, shape) = (Field::new(headers, order.clone())?, vec![order.rows, order.columns]);
        Ok((Self { bytes, inflated: None, config, field, order, shape }, grid))
    }

    /// The content of `bytes`, if they are a compressed file.
    pub(crate) fn inflate(bytes: &[u8]) -> Result<Option<Bytes>> {
        const SIGNATURE: usize = 4;
        let Some(signature) = bytes.first_chunk::<SIGNATURE>().filter(|&start| start != b"GRIB") else {
            return Ok(None);
        };
        let compression = Compression::detect(&*source::in_memory("", Bytes::copy_from_slice(signature)))?;
        if compression == Compression::None {
            return Ok(None);
        }
        // Inflated files are cached by name.
        let name = format!("chunk {:032x}", xxh3_128(bytes));
        let file = compression.inflate(source::in_memory(&name, Bytes::copy_from_slice(bytes)))?;
        match file.flaw() {
            Some(flaw) => Err(flaw.clone()),
            None => Ok(file.read(std::slice::from_ref(&(0..file.size())))?.pop()),
        }
    }

    /// The lengths of its grid's dimensions.
    pub(crate) fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Whether every value is +0.0, so that zeroed memory holds the field already.
    pub(crate) fn is_zero(&self) -> bool {
        self.field.is_zero() && !self.config.sentinels.contains(&0.0)
    }

    /// Decodes what `picks` select along the grid's dimensions.
    pub(crate) fn decode<T: Sample>(&self, picks: &Picks, out: &mut [T]) -> Result<()> {
        picks.check(&self.shape, out.len())?;
        if out.is_empty() {
            return Ok(());
        }
        self.with_field(picks, |field, held, request| {
            decode_alone(out.len(), |split| field.decode(held, &Request { split, ..*request }, out))
        })
    }

    /// Gives `work` all that decoding takes, for `picks` that have been checked.
    pub(crate) fn with_field<T>(
        &self,
        picks: &Picks,
        work: impl FnOnce(&Field, &dyn FetchedBytes, &Request<'_>) -> Result<T>,
    ) -> Result<T> {
        let cutout = (!picks.is_all(&self.shape)).then(|| Cutout::of(picks, &self.order)).transpose()?;
        let sentinels = &self.config.sentinels;
        let bytes = self.inflated.as_deref().unwrap_or(self.bytes);
        work(
            &self.field,
            &bytes,
            &Request { cutout: cutout.as_ref(), seek_points: &[], sentinels, split: true },
        )
    }
}

fn choose<'a, 'b>(fields: &'a [Headers<'b>], field: Option<usize>) -> Result<&'a Headers<'b>> {
    let count = fields.len();
    field.or((count == 1).then_some(0)).and_then(|field| fields.get(field)).ok_or_else(|| {
        Error::usage(format!("the message has {count} fields; choose one with field=0 to {}", count - 1))
    })
}

/// The field's packing, the order of its points, and its shape.
fn check(
    headers: &Headers<'_>,
    bytes: &[u8],
    config: &CodecConfig,
) -> Result<(Field, PointOrder, Vec<usize>)> {
    headers.check_uncut(bytes)?;
    let (order, shape) = if headers.edition == 2 && headers.grid.bytes.is_empty() {
        let lacking =
            || Error::damaged("the chunk has no grid section, and the codec's configuration cannot stand in");
        let order = config.point_order(headers).ok_or_else(lacking)?;
        if !(1..=MAX_POINTS).contains(&(order.rows.saturating_mul(order.columns) as u64)) {
            return Err(Error::limit(format!("the codec's shape must have from 1 to {MAX_POINTS} points")));
        }
        (order, config.shape.clone().unwrap_or_default())
    } else {
        let grid = Grid::of(headers)?;
        (
            grid.point_order(config.direction),
            grid.dimensions().into_iter().map(|(_, length)| length).collect(),
        )
    };
    Ok((Field::new(headers, order.clone())?, order, shape))
}
