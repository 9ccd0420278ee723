//! The JP2 wrapper (Annex I) and the marker segments that divide a codestream into tiles (Annex A).

use super::geometry::{Rect, Span};
use super::parameters::Segments;
use super::{damaged, unsupported};
use crate::Result;
use crate::message::Octets;

const JP2_SIGNATURE: &[u8] = b"\0\0\0\x0cjP  \r\n\x87\n";
const SOC: u16 = 0xff4f;
const SIZ: u16 = 0xff51;
const COD: u16 = 0xff52;
const COC: u16 = 0xff53;
const QCD: u16 = 0xff5c;
const QCC: u16 = 0xff5d;
const RGN: u16 = 0xff5e;
const POC: u16 = 0xff5f;
const PPM: u16 = 0xff60;
const PPT: u16 = 0xff61;
const SOT: u16 = 0xff90;
const SOD: u16 = 0xff93;
/// The length of an SOT marker segment with its marker.
const SOT_LENGTH: usize = 12;
const MAX_PRECISION: u8 = 32;

/// Takes `count` bytes off the front.
pub(super) fn take<'a>(bytes: &mut &'a [u8], count: usize) -> Result<&'a [u8]> {
    bytes.split_off(..count).ok_or_else(|| damaged("is cut short"))
}

/// Takes a big-endian number off the front.
fn take_number(bytes: &mut &[u8], count: usize) -> Result<usize> {
    Ok(take(bytes, count)?.iter().fold(0, |number, &byte| number << 8 | usize::from(byte)))
}

/// The SIZ marker segment.
#[derive(Debug)]
pub(super) struct Size {
    /// The image on the reference grid.
    canvas: Rect,
    /// The first tile on the reference grid, before it is cut to the image.
    first_tile: Rect,
    pub(super) subsampling: (usize, usize),
    pub(super) precision: u8,
    pub(super) signed: bool,
}

impl Size {
    fn parse(segment: Octets<'_>) -> Result<Self> {
        let number = |octet| segment.u32(octet).map(|number| number as usize);
        let tile =
            |size, origin| Ok::<_, crate::Error>(Span::new(number(origin)?, number(origin)? + number(size)?));
        let size = Self {
            canvas: Rect { x: Span::new(number(11)?, number(3)?), y: Span::new(number(15)?, number(7)?) },
            first_tile: Rect { x: tile(19, 27)?, y: tile(23, 31)? },
            subsampling: (segment.u8(38)?.into(), segment.u8(39)?.into()),
            precision: (segment.u8(37)? & 0x7f) + 1,
            signed: segment.u8(37)? & 0x80 != 0,
        };
        let components = segment.u16(35)?;
        if components != 1 {
            return Err(unsupported(format_args!("{components} components")));
        }
        if size.precision > MAX_PRECISION {
            return Err(unsupported(format_args!("{} bits a sample", size.precision)));
        }
        let Self { canvas, first_tile, subsampling, .. } = size;
        let tiled =
            first_tile.x.range().contains(&canvas.x.start) && first_tile.y.range().contains(&canvas.y.start);
        if !tiled || canvas.area() == 0 || subsampling.0 == 0 || subsampling.1 == 0 {
            return Err(damaged("has an impossible image or tile size"));
        }
        Ok(size)
    }

    /// The samples of a part of the reference grid.
    pub(super) fn samples(&self, canvas: Rect) -> Rect {
        Rect { x: canvas.x.subsampled(self.subsampling.0), y: canvas.y.subsampled(self.subsampling.1) }
    }

    /// All samples.
    pub(super) fn image(&self) -> Rect {
        self.samples(self.canvas)
    }

    /// The numbers of tiles across and down.
    fn tile_counts(&self) -> (usize, usize) {
        let count = |tile: Span, canvas: Span| (canvas.end - tile.start).div_ceil(tile.len());
        (count(self.first_tile.x, self.canvas.x), count(self.first_tile.y, self.canvas.y))
    }

    /// A tile on the reference grid.
    pub(super) fn tile(&self, index: usize) -> Rect {
        let across = self.tile_counts().0;
        let nth =
            |first: Span, n: usize| Span::new(first.start + n * first.len(), first.end + n * first.len());
        Rect { x: nth(self.first_tile.x, index % across), y: nth(self.first_tile.y, index / across) }
            .within(self.canvas)
    }
}

/// All that the tile-parts of one tile hold.
#[derive(Default)]
pub(super) struct TileParts<'a> {
    pub(super) segments: Segments<'a>,
    pub(super) bodies: Vec<&'a [u8]>,
    /// The packet headers, where they are kept apart from the bodies.
    pub(super) packed_headers: Option<Vec<u8>>,
}

/// A codestream divided at its markers.
pub(super) struct Codestream<'a> {
    pub(super) size: Size,
    pub(super) segments: Segments<'a>,
    pub(super) tiles: Vec<TileParts<'a>>,
}

impl<'a> Codestream<'a> {
    /// Takes a bare codestream or a JP2 file. What follows the last tile-part is ignored.
    pub(super) fn parse(data: &'a [u8]) -> Result<Self> {
        let mut rest = unwrap_jp2(data)?;
        if !starts_with(rest, SOC) || !starts_with(&rest[2..], SIZ) {
            return Err(damaged("does not start as a codestream"));
        }
        take(&mut rest, 4)?;
        let size = Size::parse(Octets::new(take_segment(&mut rest)?, "the JPEG2000 SIZ segment"))?;
        let mut segments = Segments::default();
        let packed_headers = read_header(&mut rest, SOT, &mut segments)?;
        let mut packed_headers = packed_headers.as_deref();

        let (across, down) = size.tile_counts();
        if across * down > rest.len() / SOT_LENGTH {
            return Err(damaged("is too short for its number of tiles"));
        }
        let tiles = std::iter::repeat_with(TileParts::default).take(across * down).collect();
        let mut codestream = Self { size, segments, tiles };
        while starts_with(rest, SOT) {
            let tile = codestream.read_tile_part(&mut rest)?;
            if let Some(headers) = &mut packed_headers {
                let length = take_number(headers, 4)?;
                tile.packed_headers.get_or_insert_default().extend(take(headers, length)?);
            }
        }
        Ok(codestream)
    }

    fn read_tile_part(&mut self, rest: &mut &'a [u8]) -> Result<&mut TileParts<'a>> {
        let start = Octets::new(take(rest, SOT_LENGTH)?, "the JPEG2000 SOT segment");
        let mut part = match start.u32(7)? as usize {
            0 => std::mem::take(rest),
            length => take(rest, length.saturating_sub(SOT_LENGTH))?,
        };
        let tile = self.tiles.get_mut(usize::from(start.u16(5)?));
        let tile = tile.ok_or_else(|| damaged("has a tile outside the image"))?;
        if let Some(headers) = read_header(&mut part, SOD, &mut tile.segments)? {
            tile.packed_headers.get_or_insert_default().extend(headers);
        }
        tile.bodies.push(&part[2..]);
        Ok(tile)
    }
}

pub(super) fn starts_with(bytes: &[u8], marker: u16) -> bool {
    bytes.starts_with(&marker.to_be_bytes())
}

/// Takes a marker segment's length and parameters off the front, and gives the parameters.
fn take_segment<'a>(rest: &mut &'a [u8]) -> Result<&'a [u8]> {
    let length = take_number(rest, 2)?.checked_sub(2);
    take(rest, length.ok_or_else(|| damaged("has a marker segment of no length"))?)
}

/// Reads marker segments up to the marker `end`, and gives the packet headers packed among them.
fn read_header<'a>(rest: &mut &'a [u8], end: u16, segments: &mut Segments<'a>) -> Result<Option<Vec<u8>>> {
    let mut packed = Vec::new();
    while !starts_with(rest, end) {
        let marker = take_number(rest, 2)? as u16;
        if marker < 0xff00 {
            return Err(damaged("lacks a marker where one must be"));
        }
        let mut segment = take_segment(rest)?;
        // These start with the number of their component or their place in a series.
        let number =
            if matches!(marker, COC | QCC | RGN | PPM | PPT) { take_number(&mut segment, 1)? } else { 0 };
        match marker {
            COD => segments.coding = Some(segment),
            COC => segments.component_coding = Some(segment),
            QCD => segments.quantization = Some(segment),
            QCC => segments.component_quantization = Some(segment),
            RGN => segments.region = Some(segment),
            POC => segments.progression_changes.extend(segment.as_chunks().0),
            PPM | PPT => packed.push((number, segment)),
            _ => {}
        }
    }
    packed.sort_by_key(|&(number, _)| number);
    Ok((!packed.is_empty()).then(|| packed.iter().flat_map(|&(_, bytes)| bytes).copied().collect()))
}

/// The data from the start of its codestream.
fn unwrap_jp2(data: &[u8]) -> Result<&[u8]> {
    let Some(mut rest) = data.strip_prefix(JP2_SIGNATURE) else { return Ok(data) };
    loop {
        let (length, kind) = (take_number(&mut rest, 4)?, take(&mut rest, 4)?);
        let contents = match length {
            1 => take_number(&mut rest, 8)?.saturating_sub(16),
            _ => length.saturating_sub(8),
        };
        if kind == b"jp2c" {
            return Ok(rest);
        }
        take(&mut rest, contents)?;
    }
}
