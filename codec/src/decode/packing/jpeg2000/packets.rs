//! Packets: their order (B.12), and the bytes that each gives to code-blocks (B.9, B.10).

use super::blocks::{Block, Chunk, MAX_PLANES};
use super::codestream::{TileParts, starts_with, take};
use super::geometry::Rect;
use super::packet_header::{HeaderBits, Tag, TagTrees};
use super::parameters::{Order, Progression};
use super::structure::{Allowance, Band, Structure, Tile};
use super::{damaged, unsupported};
use crate::Result;

const SOP: u16 = 0xff91;
const SOP_LENGTH: usize = 6;
const EPH: u16 = 0xff92;
const MAX_LENGTH_BITS: u8 = 32;

pub(super) struct Precinct {
    resolution: u8,
    cell: (usize, usize),
    /// Where the orders by position come to it: a row and a column of the reference grid.
    position: (usize, usize),
    next_layer: u16,
    /// The first leaf of each subband's tag tree, once a packet has needed it.
    leaves: [Option<usize>; 3],
}

/// The precincts of a tile that covers `canvas` on the reference grid.
pub(super) fn list_precincts(
    tile: &Tile,
    canvas: Rect,
    subsampling: (usize, usize),
    parts: &TileParts<'_>,
) -> Result<Vec<Precinct>> {
    let header_bytes = parts
        .packed_headers
        .as_ref()
        .map_or_else(|| parts.bodies.iter().map(|body| body.len()).sum(), Vec::len);
    let mut precincts = Vec::new();
    for (number, resolution) in tile.resolutions.iter().enumerate() {
        let grid = resolution.area.cells(resolution.precinct_size);
        // Each precinct has a packet, and each packet a byte of header.
        if precincts.len() + grid.area() > header_bytes {
            return Err(damaged("is too short for its number of precincts"));
        }
        let levels_above = tile.resolutions.len() - 1 - number;
        precincts.extend(grid.points().map(|cell| {
            let Rect { x, y } = Rect::cell(cell, resolution.precinct_size);
            let row = canvas.y.start.max((y.start << levels_above) * subsampling.1);
            let column = canvas.x.start.max((x.start << levels_above) * subsampling.0);
            Precinct {
                resolution: number as u8,
                cell,
                position: (row, column),
                next_layer: 0,
                leaves: [None; 3],
            }
        }));
    }
    Ok(precincts)
}

/// Reads every packet of a tile into the structure's code-blocks.
pub(super) fn read<'a>(
    structure: &mut Structure<'a>,
    tile: &Tile,
    mut precincts: Vec<Precinct>,
    parts: &TileParts<'a>,
    progressions: &[Progression],
    allowance: &mut Allowance,
) -> Result<()> {
    let mut reader = Reader {
        structure,
        allowance,
        body: &[],
        later_bodies: parts.bodies.iter(),
        packed_headers: parts.packed_headers.as_deref(),
        trees: TagTrees::default(),
        lengths: Vec::new(),
    };
    for &Progression { order, ref resolutions, layers } in progressions {
        reader.allowance.spend(precincts.len())?;
        let mut chosen: Vec<_> =
            precincts.iter_mut().filter(|precinct| resolutions.contains(&precinct.resolution)).collect();
        if order == Order::PositionResolution {
            chosen.sort_by_key(|precinct| precinct.position);
        }
        // A group is what the loop over layers encloses.
        let groups = chosen.chunk_by_mut(|a, b| match order {
            Order::LayerResolution => true,
            Order::ResolutionLayer => a.resolution == b.resolution,
            Order::ResolutionPosition | Order::PositionResolution => false,
        });
        for group in groups {
            reader.allowance.spend(group.len() * usize::from(layers))?;
            for layer in 0..layers {
                for precinct in group.iter_mut().filter(|precinct| precinct.next_layer == layer) {
                    reader
                        .read_packet(precinct, &tile.resolutions[usize::from(precinct.resolution)].bands)?;
                }
            }
        }
    }
    Ok(())
}

struct Reader<'a, 'b> {
    structure: &'b mut Structure<'a>,
    allowance: &'b mut Allowance,
    /// The rest of the current tile-part.
    body: &'a [u8],
    later_bodies: std::slice::Iter<'b, &'a [u8]>,
    packed_headers: Option<&'b [u8]>,
    trees: TagTrees,
    /// The lengths of the chunks that the current header has added.
    lengths: Vec<usize>,
}

impl Reader<'_, '_> {
    fn read_packet(&mut self, precinct: &mut Precinct, bands: &[Band]) -> Result<()> {
        if self.body.is_empty() {
            self.body = self.later_bodies.find(|body| !body.is_empty()).copied().unwrap_or_default();
        }
        // Stuffing keeps SOP and EPH out of headers and data, so they need no announcement.
        if starts_with(self.body, SOP) {
            take(&mut self.body, SOP_LENGTH)?;
        }
        let first_chunk = self.structure.chunks.len();
        let mut bits = HeaderBits::new(self.packed_headers.unwrap_or(self.body));
        if bits.bit() {
            for (band, leaves) in bands.iter().zip(&mut precinct.leaves) {
                let area = Rect::cell(precinct.cell, band.precinct_size).within(band.area);
                let grid = area.cells(band.block_size);
                self.allowance.spend(grid.area())?;
                let first_leaf = *leaves.get_or_insert_with(|| self.trees.add(grid.x.len(), grid.y.len()));
                for (leaf, cell) in (first_leaf..).zip(grid.points()) {
                    self.read_block(&mut bits, band, band.block(cell), leaf, precinct.next_layer)?;
                }
            }
        }
        let rest = bits.finish()?;
        let rest = if starts_with(rest, EPH) { &rest[2..] } else { rest };
        match &mut self.packed_headers {
            Some(headers) => *headers = &headers[headers.len() - rest.len()..],
            None => self.body = &self.body[self.body.len() - rest.len()..],
        }
        for (chunk, length) in self.structure.chunks[first_chunk..].iter_mut().zip(self.lengths.drain(..)) {
            chunk.bytes = take(&mut self.body, length)?;
        }
        precinct.next_layer += 1;
        Ok(())
    }

    /// Reads what a header says of one code-block.
    fn read_block(
        &mut self,
        bits: &mut HeaderBits<'_>,
        band: &Band,
        index: usize,
        leaf: usize,
        layer: u16,
    ) -> Result<()> {
        let block = &mut self.structure.blocks[index];
        if block.passes == 0 {
            if self.trees.read(leaf, Tag::FirstLayer, layer + 1, bits).is_none() {
                return Ok(());
            }
            let planes = band.planes
                - self.trees.read(leaf, Tag::ZeroPlanes, band.planes, bits).unwrap_or(band.planes);
            if planes > MAX_PLANES {
                return Err(unsupported(format_args!("a code-block of {planes} bit-planes")));
            }
            block.planes = planes as u8;
        } else if !bits.bit() {
            return Ok(());
        }
        let end = usize::from(block.passes) + bits.passes();
        if end > block.all_passes() {
            return Err(damaged("has a code-block with more passes than its bit-planes allow"));
        }
        while bits.bit() {
            block.length_bits += 1;
            if block.length_bits > MAX_LENGTH_BITS {
                return Err(damaged("has a code-block of an impossible length"));
            }
        }
        while block.passes < end as u8 {
            let Block { passes, style, length_bits, .. } = *block;
            let segment = style.segment(passes);
            block.passes = segment.end.min(end as u8);
            self.lengths.push(bits.number(u32::from(length_bits) + (block.passes - passes).ilog2()));
            Chunk::append(&mut self.structure.chunks, block, segment.start)?;
        }
        Ok(())
    }
}
