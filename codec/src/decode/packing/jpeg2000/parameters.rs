//! How one tile is coded: the COD, COC, QCD, QCC, RGN and POC marker segments (A.6).

use std::ops::Range;

use super::blocks::Style;
use super::geometry::Log2Size;
use super::{damaged, unsupported};
use crate::Result;
use crate::message::Octets;

const MAX_LEVELS: u8 = 32;
/// The precinct size where none is given.
const WHOLE_PRECINCT: u8 = 0xff;

/// The parameters of the marker segments in the main header or in one tile's headers.
#[derive(Default)]
pub(super) struct Segments<'a> {
    pub(super) coding: Option<&'a [u8]>,
    pub(super) component_coding: Option<&'a [u8]>,
    pub(super) quantization: Option<&'a [u8]>,
    pub(super) component_quantization: Option<&'a [u8]>,
    pub(super) region: Option<&'a [u8]>,
    pub(super) progression_changes: Vec<[u8; 7]>,
}

impl<'a> Segments<'a> {
    /// The octet of flags and the parameters that COD and COC have in common.
    fn component(&self) -> Option<(u8, &'a [u8])> {
        let (segment, skipped) =
            self.component_coding.map(|coc| (coc, 1)).or(self.coding.map(|cod| (cod, 5)))?;
        Some((*segment.first()?, segment.get(skipped..)?))
    }

    fn steps(&self) -> Option<&'a [u8]> {
        self.component_quantization.or(self.quantization)
    }
}

/// A progression order by its loops, outermost first. With one component, CPRL is PCRL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Order {
    LayerResolution,
    ResolutionLayer,
    ResolutionPosition,
    PositionResolution,
}

/// A run of packets in one order.
#[derive(Clone, Debug)]
pub(super) struct Progression {
    pub(super) order: Order,
    pub(super) resolutions: Range<u8>,
    pub(super) layers: u16,
}

impl Progression {
    fn new(order: u8, resolutions: Range<u8>, layers: u16) -> Result<Self> {
        let order = match order {
            0 => Order::LayerResolution,
            1 => Order::ResolutionLayer,
            2 => Order::ResolutionPosition,
            3 | 4 => Order::PositionResolution,
            _ => return Err(damaged("has an unknown progression order")),
        };
        Ok(Self { order, resolutions, layers })
    }
}

/// One tile's parameters.
pub(super) struct Parameters<'a> {
    pub(super) progressions: Vec<Progression>,
    pub(super) levels: u8,
    pub(super) block_size: Log2Size,
    pub(super) style: Style,
    pub(super) reversible: bool,
    /// By how many bits the region of interest is scaled up.
    pub(super) region_shift: u8,
    precinct_sizes: &'a [u8],
    quantization: Octets<'a>,
}

impl<'a> Parameters<'a> {
    /// A tile's own segments take precedence over those of the main header.
    pub(super) fn new(tile: &Segments<'a>, main: &Segments<'a>) -> Result<Self> {
        let missing = || damaged("does not say how it is coded");
        let (flags, component) = tile.component().or(main.component()).ok_or_else(missing)?;
        let component = Octets::new(component, "the JPEG2000 coding style");
        let steps = tile.steps().or(main.steps()).ok_or_else(missing)?;
        let (levels, width, height) = (component.u8(1)?, component.u8(2)?, component.u8(3)?);
        if levels > MAX_LEVELS || width.saturating_add(height) > 8 {
            return Err(damaged("has an impossible code-block size or number of levels"));
        }
        let (style, wavelet) = (Style::new(component.u8(4)?), component.u8(5)?);
        let style =
            style.filter(|_| wavelet <= 1).ok_or_else(|| unsupported("an extension beyond Part 1"))?;
        let region = tile.region.or(main.region).map(|bytes| Octets::new(bytes, "the JPEG2000 RGN segment"));
        Ok(Self {
            progressions: progressions(tile, main, tile.coding.or(main.coding).ok_or_else(missing)?)?,
            levels,
            block_size: Log2Size { x: width + 2, y: height + 2 },
            style,
            reversible: wavelet == 1,
            region_shift: region.map_or(Ok(0), |region| region.u8(2))?,
            precinct_sizes: if flags & 1 == 0 { &[] } else { component.slice(6, usize::from(levels) + 1)? },
            quantization: Octets::new(steps, "the JPEG2000 quantization segment"),
        })
    }

    pub(super) fn precinct_size(&self, resolution: u8) -> Log2Size {
        let size = self.precinct_sizes.get(usize::from(resolution)).copied().unwrap_or(WHOLE_PRECINCT);
        Log2Size { x: size & 15, y: size >> 4 }
    }

    /// The number of bit-planes of the `band`th subband, and its step as a share of its range (E.1).
    pub(super) fn quantization(&self, band: usize) -> Result<(u16, f64)> {
        let style = self.quantization.u8(1)?;
        let (exponent, mantissa) = match style & 0x1f {
            0 => (u16::from(self.quantization.u8(2 + band)? >> 3), 0),
            1 => {
                let step = self.quantization.u16(2)?;
                ((step >> 11).saturating_sub(band.saturating_sub(1) as u16 / 3), step & 0x7ff)
            }
            2 => self.quantization.u16(2 + 2 * band).map(|step| (step >> 11, step & 0x7ff))?,
            _ => return Err(damaged("has an unknown style of quantization")),
        };
        let planes = (u16::from(style >> 5) + exponent + u16::from(self.region_shift)).saturating_sub(1);
        Ok((planes, (1.0 + f64::from(mantissa) / 2048.0) / f64::from(1_u32 << exponent)))
    }
}

fn progressions(tile: &Segments<'_>, main: &Segments<'_>, coding: &[u8]) -> Result<Vec<Progression>> {
    let coding = Octets::new(coding, "the JPEG2000 COD segment");
    let layers = coding.u16(3)?;
    if layers == 0 {
        return Err(damaged("has no layers"));
    }
    let changes = &if tile.progression_changes.is_empty() { main } else { tile }.progression_changes;
    if changes.is_empty() {
        return Ok(vec![Progression::new(coding.u8(2)?, 0..MAX_LEVELS + 1, layers)?]);
    }
    let changes = changes.iter().map(|&[first, component, layers_high, layers_low, end, _, order]| {
        let end_layer = if component == 0 { u16::from_be_bytes([layers_high, layers_low]) } else { 0 };
        Progression::new(order, first..end, end_layer.min(layers))
    });
    changes.collect()
}
