//! The codes of a packet header: stuffed bits, tag trees, and counts of passes (B.10).

use super::damaged;
use crate::Result;

/// The bits of one packet header. Past the end they read as zeros, and [`Self::finish`] fails.
pub(super) struct HeaderBits<'a> {
    bytes: &'a [u8],
    next: usize,
    byte: u8,
    unread: u32,
}

impl<'a> HeaderBits<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, next: 0, byte: 0, unread: 0 }
    }

    #[inline]
    fn fill(&mut self) {
        if self.unread == 0 {
            self.unread = if self.byte == 0xff { 7 } else { 8 };
            self.byte = self.bytes.get(self.next).copied().unwrap_or(0);
            self.next += 1;
        }
    }

    #[inline]
    pub(super) fn bit(&mut self) -> bool {
        self.fill();
        self.unread -= 1;
        self.byte >> self.unread & 1 != 0
    }

    /// A number of at most 64 bits.
    #[inline]
    pub(super) fn number(&mut self, mut width: u32) -> usize {
        let mut number = 0;
        while width > 0 {
            self.fill();
            let taken = width.min(self.unread);
            (width, self.unread) = (width - taken, self.unread - taken);
            number = number << taken | usize::from(self.byte) >> self.unread & ((1 << taken) - 1);
        }
        number
    }

    /// A number of coding passes (Table B.4).
    #[inline]
    pub(super) fn passes(&mut self) -> usize {
        let mut passes = 1;
        for width in [1, 1, 2, 5, 7] {
            let more = self.number(width);
            passes += more;
            if more != (1 << width) - 1 {
                break;
            }
        }
        passes
    }

    /// What follows the header.
    pub(super) fn finish(self) -> Result<&'a [u8]> {
        self.bytes.get(self.next + usize::from(self.byte == 0xff)..).ok_or_else(|| damaged("is cut short"))
    }
}

/// What a tag tree codes for each code-block.
#[derive(Clone, Copy)]
pub(super) enum Tag {
    FirstLayer,
    ZeroPlanes,
}

#[derive(Clone, Copy, Default)]
struct Bound {
    at_least: u16,
    exact: bool,
}

struct Node {
    /// How much later the parent comes; 0 at a root.
    to_parent: u32,
    bounds: [Bound; 2],
}

/// The tag trees of a tile. Each node serves both [`Tag`]s, whose trees have one shape.
#[derive(Default)]
pub(super) struct TagTrees(Vec<Node>);

impl TagTrees {
    /// Adds a tree and gives the first of its leaves, which follow row by row.
    pub(super) fn add(&mut self, mut width: usize, mut height: usize) -> usize {
        let first = self.0.len();
        while width * height > 1 {
            let parents = self.0.len() + width * height;
            for y in 0..height {
                let (row, parent_row) = (self.0.len(), parents + y / 2 * width.div_ceil(2));
                let node =
                    |x| Node { to_parent: (parent_row + x / 2 - row - x) as u32, bounds: Default::default() };
                self.0.extend((0..width).map(node));
            }
            (width, height) = (width.div_ceil(2), height.div_ceil(2));
        }
        self.0.push(Node { to_parent: 0, bounds: Default::default() });
        first
    }

    /// The node's value, if it is below `limit`.
    #[inline]
    pub(super) fn read(
        &mut self,
        node: usize,
        tag: Tag,
        limit: u16,
        bits: &mut HeaderBits<'_>,
    ) -> Option<u16> {
        let Node { to_parent, bounds } = self.0[node];
        let mut bound = bounds[tag as usize];
        if !bound.exact && to_parent != 0 {
            bound.at_least = bound.at_least.max(self.read(node + to_parent as usize, tag, limit, bits)?);
        }
        while !bound.exact && bound.at_least < limit {
            bound.exact = bits.bit();
            bound.at_least += u16::from(!bound.exact);
        }
        self.0[node].bounds[tag as usize] = bound;
        bound.exact.then_some(bound.at_least)
    }
}
