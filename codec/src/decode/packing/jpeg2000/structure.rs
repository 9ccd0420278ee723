//! The division of tiles into resolutions, subbands and code-blocks (B.5 to B.7).

use super::blocks::{Block, Chunk};
use super::codestream::Codestream;
use super::geometry::{Log2Size, Orientation, Rect};
use super::parameters::Parameters;
use super::{damaged, packets};
use crate::{Error, Result};

/// Steps that any codestream may take to describe its structure.
const BASE_ALLOWANCE: usize = 1 << 22;
/// Further steps for each sample and each byte.
const ALLOWANCE_PER_SAMPLE: usize = 4;
const ALLOWANCE_PER_BYTE: usize = 64;
/// The code-blocks that a codestream may have beyond one for each of its bits; empty ones take none.
const MAX_EMPTY_BLOCKS: usize = 1 << 21;
/// The steps that one resolution of one tile counts for, by the memory that it takes.
const RESOLUTION_COST: usize = 256;

/// Bounds the time and memory spent on structure: a few bytes can ask for billions of steps.
pub(super) struct Allowance(usize);

impl Allowance {
    pub(super) fn spend(&mut self, steps: usize) -> Result<()> {
        self.0 = self.0.checked_sub(steps).ok_or_else(|| {
            Error::limit("the JPEG2000 data has far more tiles, layers or progressions than its size can use")
        })?;
        Ok(())
    }
}

pub(super) struct Band {
    pub(super) orientation: Orientation,
    pub(super) area: Rect,
    /// The share of a precinct that falls in this subband.
    pub(super) precinct_size: Log2Size,
    pub(super) block_size: Log2Size,
    /// The most bit-planes that a code-block can have.
    pub(super) planes: u16,
    /// The quantization step.
    pub(super) step: f32,
    /// The cells of the code-block partition that hold coefficients.
    grid: Rect,
    first_block: usize,
}

impl Band {
    /// The index in [`Structure::blocks`] of a cell of the code-block partition.
    pub(super) fn block(&self, cell: (usize, usize)) -> usize {
        self.first_block + self.grid.index(cell)
    }
}

pub(super) struct Resolution {
    pub(super) area: Rect,
    pub(super) precinct_size: Log2Size,
    /// LL at the lowest resolution; HL, LH and HH at the others.
    pub(super) bands: Vec<Band>,
}

pub(super) struct Tile {
    pub(super) area: Rect,
    pub(super) reversible: bool,
    pub(super) region_shift: u8,
    /// Lowest first.
    pub(super) resolutions: Vec<Resolution>,
}

/// An image's structure, with the place of every code-block's bytes.
pub(super) struct Structure<'a> {
    pub(super) image: Rect,
    pub(super) precision: u8,
    pub(super) signed: bool,
    pub(super) tiles: Vec<Tile>,
    pub(super) blocks: Vec<Block>,
    pub(super) chunks: Vec<Chunk<'a>>,
    max_blocks: usize,
}

impl<'a> Structure<'a> {
    /// Reads all headers of an image that must have `count` samples.
    pub(super) fn parse(data: &'a [u8], count: usize) -> Result<Self> {
        let Codestream { size, segments, tiles } = Codestream::parse(data)?;
        let image = size.image();
        if image.area() != count {
            let (width, height) = (image.x.len(), image.y.len());
            return Err(damaged(format_args!(
                "has {width} by {height} samples, but the field has {count} values"
            )));
        }
        let mut allowance =
            Allowance(BASE_ALLOWANCE + ALLOWANCE_PER_SAMPLE * count + ALLOWANCE_PER_BYTE * data.len());
        let (precision, signed) = (size.precision, size.signed);
        let max_blocks = MAX_EMPTY_BLOCKS + 8 * data.len();
        let mut structure =
            Self { image, precision, signed, tiles: vec![], blocks: vec![], chunks: vec![], max_blocks };
        for (index, parts) in tiles.iter().enumerate() {
            let parameters = Parameters::new(&parts.segments, &segments)?;
            allowance
                .spend(RESOLUTION_COST * usize::from(parameters.levels) + parameters.progressions.len())?;
            let canvas = size.tile(index);
            let tile = structure.divide(size.samples(canvas), &parameters)?;
            let precincts = packets::list_precincts(&tile, canvas, size.subsampling, parts)?;
            packets::read(&mut structure, &tile, precincts, parts, &parameters.progressions, &mut allowance)?;
            structure.tiles.push(tile);
        }
        Ok(structure)
    }

    /// Lays out one tile, and adds its code-blocks.
    fn divide(&mut self, tile_area: Rect, parameters: &Parameters<'_>) -> Result<Tile> {
        let mut area = tile_area;
        let mut resolutions = Vec::new();
        for number in (0..=parameters.levels).rev() {
            let orientations: &[_] = match number {
                0 => &[Orientation::LowLow],
                _ => &[Orientation::HighLow, Orientation::LowHigh, Orientation::HighHigh],
            };
            let bands =
                orientations.iter().map(|&orientation| self.add_band(area, number, orientation, parameters));
            let bands = bands.collect::<Result<_>>()?;
            resolutions.push(Resolution { area, precinct_size: parameters.precinct_size(number), bands });
            area = area.subband(Orientation::LowLow);
        }
        resolutions.reverse();
        let &Parameters { reversible, region_shift, .. } = parameters;
        Ok(Tile { area: tile_area, reversible, region_shift, resolutions })
    }

    fn add_band(
        &mut self,
        mut area: Rect,
        resolution: u8,
        orientation: Orientation,
        parameters: &Parameters<'_>,
    ) -> Result<Band> {
        let mut precinct_size = parameters.precinct_size(resolution);
        if resolution > 0 {
            let halve =
                |log2: u8| log2.checked_sub(1).ok_or_else(|| damaged("has an impossible precinct size"));
            precinct_size = Log2Size { x: halve(precinct_size.x)?, y: halve(precinct_size.y)? };
            area = area.subband(orientation);
        }
        let nominal = parameters.block_size;
        let block_size = Log2Size { x: nominal.x.min(precinct_size.x), y: nominal.y.min(precinct_size.y) };
        let number = 3 * usize::from(resolution.saturating_sub(1)) + orientation as usize;
        let (planes, relative_step) = parameters.quantization(number)?;
        let (across, down) = orientation.high();
        let range = 1_u64 << (self.precision + u8::from(across) + u8::from(down));
        let step = (relative_step * range as f64) as f32;

        let (grid, first_block) = (area.cells(block_size), self.blocks.len());
        if first_block + grid.area() > self.max_blocks {
            return Err(Error::limit("the JPEG2000 data has far more code-blocks than its size can use"));
        }
        self.blocks.reserve(grid.area());
        for cell in grid.points() {
            self.blocks.push(Block::new(
                Rect::cell(cell, block_size).within(area),
                orientation,
                parameters.style,
            ));
        }
        Ok(Band { orientation, area, precinct_size, block_size, planes, step, grid, first_block })
    }
}
