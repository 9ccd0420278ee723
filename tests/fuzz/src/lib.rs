//! What the decoders' targets share.
//!
//! An input is a field's sections without their framing, so that few mutations are spent on lengths:
//!
//! | Bytes | Meaning |
//! |---|---|
//! | 1 | flags: GRIB1, bitmap, reduced rows, column-major, alternating, flipped rows and columns |
//! | 2, 2 | rows and columns |
//! | 1 | the seed of the cutouts |
//! | 32 | the grid section |
//! | 1, then that many | changes to the seek points |
//! | 2, then that many | section 5, or GRIB1's PDS |
//! | a bit for each point | the bitmap, if flagged |
//! | the rest | the data, or GRIB1's BDS |

use fastrand::Rng;
use gribzarr::Result;
use gribzarr_codec::decode::{Cutout, Field, Pick, Picks, Request, Sample};
use gribzarr_codec::grid::PointOrder;
use gribzarr_codec::message::{Headers, Octets};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Keeps a run short.
const MAX_POINTS: usize = 1 << 16;

/// The packings of one target.
pub struct Family {
    /// GRIB2's templates.
    pub templates: &'static [u16],
    /// The high half of octet 4 of GRIB1's BDS.
    pub grib1_flags: &'static [u8],
}

impl Family {
    /// Decodes the input whole and in part. Errors are welcome; panics and disagreements are not.
    pub fn fuzz(&self, input: &[u8]) {
        let mut file = input.to_vec();
        if self.templates == [41] {
            mend_png_checksums(&mut file);
        }
        if let Some(case) = Case::parse(&file).filter(|case| self.has(&case.headers)) {
            _ = case.run();
        }
    }

    fn has(&self, headers: &Headers<'_>) -> bool {
        if headers.edition == 1 {
            headers.representation.u8(4).is_ok_and(|flags| self.grib1_flags.contains(&(flags & 0xf0)))
        } else {
            headers.representation.u16(10).is_ok_and(|template| self.templates.contains(&template))
        }
    }
}

/// Lets mutations reach what lies behind the CRC of each chunk.
fn mend_png_checksums(file: &mut [u8]) -> Option<()> {
    let signature = file.windows(4).position(|bytes| bytes == b"\x89PNG")?;
    let mut rest = file.get_mut(signature + 8..)?;
    loop {
        let length = u32::from_be_bytes(*rest.first_chunk()?) as usize;
        let crc = crc32fast::hash(&rest.split_off_mut(..8 + length)?[4..]);
        rest.split_off_mut(..4)?.copy_from_slice(&crc.to_be_bytes());
    }
}

struct Case<'a> {
    file: &'a [u8],
    headers: Headers<'a>,
    order: PointOrder,
    seed: u8,
    forgery: &'a [u8],
}

impl<'a> Case<'a> {
    fn parse(file: &'a [u8]) -> Option<Self> {
        let mut rest = file;
        let number = |rest: &mut &[u8], size| {
            Some(rest.split_off(..size)?.iter().fold(0, |number, &byte| number << 8 | usize::from(byte)))
        };
        let (flags, rows, columns) = (number(&mut rest, 1)?, number(&mut rest, 2)?, number(&mut rest, 2)?);
        let [grib1, has_bitmap, reduced, column_major, alternating, flip_rows, flip_columns] =
            std::array::from_fn(|bit| flags >> bit & 1 == 1);
        let points = Some(rows * columns).filter(|points| (1..=MAX_POINTS).contains(points))?;
        let order = if reduced {
            let line_lengths = Some(vec![columns as u32; rows].into());
            PointOrder { rows: 1, columns: points, alternating, line_lengths, ..PointOrder::default() }
        } else {
            PointOrder {
                rows,
                columns,
                column_major,
                alternating,
                flip_rows,
                flip_columns,
                ..PointOrder::default()
            }
        };
        let (seed, grid) = (*rest.split_off_first()?, rest.split_off(..32)?);
        let forgery = number(&mut rest, 1).and_then(|length| rest.split_off(..length))?;
        let section = number(&mut rest, 2).and_then(|length| rest.split_off(..length))?;
        let bitmap_start = (file.len() - rest.len()) as u64;
        let data = rest.get(if has_bitmap { points.div_ceil(8) } else { 0 }..)?;
        let data_start = (file.len() - data.len()) as u64;
        let headers = Headers {
            edition: if grib1 { 1 } else { 2 },
            grid: Octets::new(grid, "the grid"),
            product: Octets::new(section, "the product"),
            representation: Octets::new(
                if grib1 { &data[..data.len().min(64)] } else { section },
                "the packing",
            ),
            bitmap: has_bitmap.then_some(bitmap_start..data_start),
            data: data_start..file.len() as u64,
            ..Headers::default()
        };
        Some(Self { file, headers, order, seed, forgery })
    }

    fn run(&self) -> Result<()> {
        let field = Field::new(&self.headers, self.order.clone())?;
        let whole = self.decode::<f32>(&field, &Request::default(), self.order.rows * self.order.columns);
        let seek_points = field.seek_points(&self.file).unwrap_or_default();
        let (selection, positions) = self.select();
        let cutout = Cutout::of(&selection, &self.order)?;
        let request = |seek_points| Request { cutout: Some(&cutout), seek_points, ..Request::default() };
        for seek_points in [&[][..], &seek_points].into_iter().take(1 + usize::from(!seek_points.is_empty()))
        {
            let part = self.decode::<f32>(&field, &request(seek_points), positions.len());
            if let Ok(whole) = &whole {
                let part = part.expect("a cutout of a sound field fails");
                for (got, &position) in part.iter().zip(&positions) {
                    let expected = whole[position];
                    assert!(*got == expected || (got.is_nan() && expected.is_nan()), "a cutout differs");
                }
            }
        }
        let forged = self.forge(&seek_points);
        self.decode::<f64>(&field, &request(&forged), positions.len()).map(drop)
    }

    fn decode<T: Sample>(&self, field: &Field, request: &Request<'_>, length: usize) -> Result<Vec<T>> {
        gribzarr::fuzzing::decode_in_pieces(self.file, field, request, length)
    }

    /// A box or a few points, and their positions in the whole field.
    fn select(&self) -> (Picks, Vec<usize>) {
        let (mut random, PointOrder { rows, columns, .. }) = (Rng::with_seed(self.seed.into()), &self.order);
        if random.bool() {
            let points: Vec<u32> =
                (0..random.usize(1..8)).map(|_| random.usize(..rows * columns) as u32).collect();
            return (
                Picks::points(points.iter().map(|&point| point as usize).collect()),
                points.into_iter().map(|point| point as usize).collect(),
            );
        }
        let [some_rows, some_columns] = [*rows, *columns].map(|length| {
            (random.usize(..length)..length).step_by(random.usize(1..4)).take(20).collect::<Vec<_>>()
        });
        let positions =
            some_rows.iter().flat_map(|row| some_columns.iter().map(move |column| row * columns + column));
        let axes = vec![Pick::List(some_rows.clone()), Pick::List(some_columns.clone())];
        (Picks { axes, paired: false }, positions.collect())
    }

    /// The true seek points, if any, changed by the input and given a checksum that fits.
    fn forge(&self, seek_points: &[u8]) -> Vec<u8> {
        let Headers { representation, data, .. } = &self.headers;
        let fingerprint = xxh3_64_with_seed(representation.bytes, data.end - data.start);
        let seal = |body: &[u8]| {
            [&[1][..], &(xxh3_64_with_seed(body, fingerprint) as u32).to_be_bytes(), body].concat()
        };
        let mut body = seek_points.get(5..).unwrap_or_default().to_vec();
        assert!(body.is_empty() || seal(&body) == seek_points, "the format of seek points has changed");
        body.resize(body.len().max(self.forgery.len()), 0);
        body.iter_mut().zip(self.forgery).for_each(|(byte, change)| *byte ^= change);
        seal(&body)
    }
}
