//! Fields built from their sections, for the tests of the packings.

use crate::decode::simd::at_every_level;
use crate::decode::{Cutout, Field, Picks, Request};
use crate::grid::PointOrder;
use crate::message::{Headers, Octets};
use crate::{ErrorKind, Result};

/// GRIB2's R, E and D when every integer is its own value.
pub(super) const UNIT_SCALE: [u8; 8] = [0; 8];

/// Big-endian numbers, each of its own width, padded to a whole byte.
pub(super) fn pack_each(numbers: impl IntoIterator<Item = (u32, u32)>) -> Vec<u8> {
    let (mut bytes, mut pending, mut bits) = (Vec::new(), 0u64, 0);
    for (number, width) in numbers {
        (pending, bits) = (pending << width | u64::from(number), bits + width);
        while bits >= 8 {
            bits -= 8;
            bytes.push((pending >> bits) as u8);
        }
    }
    bytes.extend((bits > 0).then(|| (pending << (8 - bits)) as u8));
    bytes
}

/// Big-endian numbers of one width, padded to a whole byte.
pub(super) fn pack(numbers: &[u32], width: u32) -> Vec<u8> {
    pack_each(numbers.iter().map(|&number| (number, width)))
}

pub(super) struct Sample {
    edition: u8,
    /// Section 5; empty in GRIB1, where the data starts with it.
    representation: Vec<u8>,
    bitmap: Option<Vec<u8>>,
    pub(super) grid: Vec<u8>,
    pub(super) data: Vec<u8>,
    pub(super) order: PointOrder,
}

impl Sample {
    /// One row of `count` values. `parameters` is section 5 from octet 12.
    pub(super) fn grib2(count: usize, template: u16, parameters: &[u8], data: Vec<u8>) -> Self {
        let head = [&[0; 5][..], &(count as u32).to_be_bytes(), &template.to_be_bytes()].concat();
        let order = PointOrder { rows: 1, columns: count, ..PointOrder::default() };
        Self {
            edition: 2,
            representation: [&head, parameters].concat(),
            bitmap: None,
            grid: vec![0; 32],
            data,
            order,
        }
    }

    /// One row of `count` values, each its own integer. `body` is the BDS from octet 11.
    pub(super) fn grib1(count: usize, flags: u8, body: &[u8]) -> Self {
        let data = [&[0, 0, 0, flags, 0, 0, 0, 0, 0, 0], body].concat();
        Self { edition: 1, representation: Vec::new(), ..Self::grib2(count, 0, &[], data) }
    }

    pub(super) fn shaped(mut self, rows: usize, columns: usize) -> Self {
        (self.order.rows, self.order.columns) = (rows, columns);
        self
    }

    /// `kept` has a 0 or a 1 for each point.
    pub(super) fn with_bitmap(self, kept: &[u32]) -> Self {
        Self { bitmap: Some(pack(kept, 1)), ..self }
    }

    pub(super) fn decode(&self, points: Option<&[u32]>) -> Result<Vec<f64>> {
        let file = [self.data.as_slice(), self.bitmap.as_deref().unwrap_or_default()].concat();
        let representation =
            if self.edition == 1 { &self.data[..self.data.len().min(64)] } else { &self.representation };
        let headers = Headers {
            edition: self.edition,
            grid: Octets::new(&self.grid, "the grid"),
            product: Octets::new(&[0; 28], "the product"),
            representation: Octets::new(representation, "the representation"),
            bitmap: self.bitmap.as_ref().map(|_| self.data.len() as u64..file.len() as u64),
            data: 0..self.data.len() as u64,
            ..Headers::default()
        };
        let cutout = points.map(|points| Picks::points(points.iter().map(|&point| point as usize).collect()));
        let cutout = cutout.map(|picks| Cutout::of(&picks, &self.order)).transpose()?;
        let mut values = vec![-7.0; points.map_or(self.order.rows * self.order.columns, <[u32]>::len)];
        let request = Request { cutout: cutout.as_ref(), ..Request::default() };
        Field::new(&headers, self.order.clone())?.decode(&file.as_slice(), &request, &mut values)?;
        Ok(values)
    }

    /// Checks the whole field with each instruction set, and then some cutouts.
    #[track_caller]
    pub(super) fn check(&self, expected: &[f64]) {
        let compare = |got: Vec<f64>, expected: &[f64]| {
            assert_eq!(got.len(), expected.len());
            for (at, (got, expected)) in got.iter().zip(expected).enumerate() {
                assert!(
                    got == expected || (got.is_nan() && expected.is_nan()),
                    "value {at} is {got}, not {expected}"
                );
            }
        };
        at_every_level(|| compare(self.decode(None).unwrap(), expected));
        let mut random = fastrand::Rng::with_seed(expected.len() as u64);
        for count in [1, 2, 30] {
            let points: Vec<u32> = (0..count).map(|_| random.u32(..expected.len() as u32)).collect();
            let expected: Vec<f64> = points.iter().map(|&point| expected[point as usize]).collect();
            compare(self.decode(Some(&points)).unwrap(), &expected);
        }
    }

    /// The kind of error that decoding the whole field gives.
    #[track_caller]
    pub(super) fn fault(&self) -> ErrorKind {
        self.decode(None).expect_err("the field decodes").kind()
    }
}
