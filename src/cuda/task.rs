//! What the kernels are told, laid out as in `kernels/task.cuh`, and the shape of their launches.

use std::ffi::CStr;

use bytemuck::{Pod, Zeroable};

pub(super) const PTX: &CStr =
    match CStr::from_bytes_with_nul(concat!(include_str!("kernels/decode.ptx"), "\0").as_bytes()) {
        Ok(ptx) => ptx,
        Err(_) => panic!("PTX is text"),
    };

const WARP: u32 = 32;
const THREADS: u32 = 256;
/// The items that one block of most kernels takes.
pub(super) const TILE: u32 = THREADS * 8;
pub(super) const MAX_SENTINELS: usize = 4;
/// The points from one rank of a bitmap to the next.
pub(super) const RANK_SPACING: usize = 128;
/// The words of what the kernels keep for a tile, and for a group.
pub(super) const TILE_WORDS: u32 = 5;
pub(super) const GROUP_WORDS: u32 = 4;

/// Where a task's values come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Kind(u32);

impl Kind {
    /// Nowhere: all are NaN.
    pub(super) const ABSENT: Self = Self(0);
    /// The CPU.
    pub(super) const DECODED: Self = Self(1);
    pub(super) const SIMPLE: Self = Self(2);
    pub(super) const COMPLEX: Self = Self(3);
    pub(super) const CCSDS: Self = Self(4);
}

/// Part of a buffer, in words of four bytes. It starts on a multiple of four words.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(super) struct Region {
    pub(super) start: u32,
    pub(super) length: u32,
}

#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(super) struct Column {
    pub(super) bit: u32,
    pub(super) width: u32,
    pub(super) base: u32,
    pub(super) increment: u32,
}

#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(super) struct Complex {
    pub(super) groups: u32,
    pub(super) last_length: u32,
    pub(super) missing_codes: u32,
    pub(super) order: u32,
    pub(super) bias: i32,
    pub(super) seeds: [u32; 2],
    /// The references, widths and lengths.
    pub(super) columns: [Column; 3],
    pub(super) group_tiles: Region,
    pub(super) group_table: Region,
    pub(super) value_tiles: Region,
}

#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(super) struct Ccsds {
    pub(super) option_width: u32,
    pub(super) block_size: u32,
    pub(super) interval_blocks: u32,
    pub(super) preprocessed: u32,
    /// 0 unless samples are two's complement.
    pub(super) sign_bit: u32,
    pub(super) padded: u32,
    pub(super) interval_starts: Region,
    pub(super) block_starts: Region,
}

/// How outputs find their coded values. An empty region is one that does not apply.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(super) struct Placement {
    pub(super) rows: u32,
    pub(super) columns: u32,
    pub(super) column_major: u32,
    pub(super) alternating: u32,
    pub(super) flip_rows: u32,
    pub(super) flip_columns: u32,
    pub(super) is_identity: u32,
    pub(super) outputs: u32,
    pub(super) picked_rows: Region,
    pub(super) picked_columns: Region,
    pub(super) bitmap: Region,
    pub(super) ranks: Region,
}

/// One field, or one piece of a field that the CPU has decoded.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(super) struct Task {
    /// The device address of the first output.
    pub(super) out: u64,
    pub(super) reference: f64,
    pub(super) binary: f64,
    pub(super) decimal: f64,
    pub(super) kind: Kind,
    pub(super) is_double: u32,
    pub(super) is_signed: u32,
    /// The number of coded values.
    pub(super) count: u32,
    pub(super) width: u32,
    /// Where the values start in the data, and where the data ends.
    pub(super) first_bit: u32,
    pub(super) end_bit: u32,
    /// Starts as 0. The kernels set it if they cannot vouch for the values.
    pub(super) doubt: u32,
    pub(super) sentinels: [f32; MAX_SENTINELS],
    pub(super) data: Region,
    pub(super) integers: Region,
    pub(super) placement: Placement,
    pub(super) complex: Complex,
    pub(super) ccsds: Ccsds,
    pub(super) padding: u32,
}

const _: () = assert!(size_of::<Task>() == 304 && std::mem::offset_of!(Task, padding) == 300);

#[allow(unsafe_code, reason = "the kernels read the struct's bytes")]
// SAFETY: every field is a number.
unsafe impl Zeroable for Task {}
#[allow(unsafe_code, reason = "the kernels read the struct's bytes")]
// SAFETY: it is `repr(C)`, and its numbers of eight bytes come before all those of four, which fill it.
unsafe impl Pod for Task {}

impl Task {
    /// Moves its regions along the input and the scratch memory by these numbers of words.
    pub(super) fn relocate(&mut self, input: u32, scratch: u32) {
        let Self { data, integers, placement, complex, ccsds, .. } = self;
        let Placement { picked_rows, picked_columns, bitmap, ranks, .. } = placement;
        let Complex { group_tiles, group_table, value_tiles, .. } = complex;
        for region in [data, picked_rows, picked_columns, bitmap, ranks, &mut ccsds.interval_starts] {
            region.start += input;
        }
        for region in [integers, group_tiles, group_table, value_tiles, &mut ccsds.block_starts] {
            region.start += scratch;
        }
    }

    pub(super) fn output_bytes(&self) -> usize {
        self.placement.outputs as usize * if self.is_double == 0 { 4 } else { 8 }
    }

    fn intervals(&self) -> u32 {
        self.ccsds.interval_starts.length - 1
    }

    fn if_differenced(&self, blocks: u32) -> u32 {
        if self.complex.order > 0 { blocks } else { 0 }
    }
}

/// One kernel.
pub(super) struct Kernel {
    pub(super) name: &'static CStr,
    pub(super) threads: u32,
    /// The tasks that it serves; `None` for all.
    kind: Option<Kind>,
    /// The blocks that one of them needs.
    blocks: fn(&Task) -> u32,
}

impl Kernel {
    const fn new(name: &'static CStr, threads: u32, kind: Option<Kind>, blocks: fn(&Task) -> u32) -> Self {
        Self { name, threads, kind, blocks }
    }

    /// The most blocks that any of `tasks` needs.
    pub(super) fn blocks(&self, tasks: &[Task]) -> u32 {
        let served = tasks.iter().filter(|task| self.kind.is_none_or(|kind| kind == task.kind));
        served.map(self.blocks).max().unwrap_or(0)
    }
}

const COMPLEX: Option<Kind> = Some(Kind::COMPLEX);
const CCSDS: Option<Kind> = Some(Kind::CCSDS);

/// In the order in which they run.
pub(super) const KERNELS: [Kernel; 10] = [
    Kernel::new(c"sum_groups", THREADS, COMPLEX, |task| task.complex.groups.div_ceil(TILE)),
    Kernel::new(c"scan_groups", THREADS, COMPLEX, |_| 1),
    Kernel::new(c"locate_groups", THREADS, COMPLEX, |task| task.complex.groups.div_ceil(TILE)),
    Kernel::new(c"unpack_groups", THREADS, COMPLEX, |task| task.count.div_ceil(TILE)),
    Kernel::new(c"scan_differences", THREADS, COMPLEX, |task| task.if_differenced(1)),
    Kernel::new(c"integrate", THREADS, COMPLEX, |task| task.if_differenced(task.count.div_ceil(TILE))),
    Kernel::new(c"find_blocks", WARP, CCSDS, |task| task.intervals().div_ceil(WARP)),
    Kernel::new(c"read_blocks", THREADS, CCSDS, |task| task.ccsds.block_starts.length.div_ceil(THREADS)),
    Kernel::new(c"predict", WARP, CCSDS, |task| task.ccsds.preprocessed * task.intervals().div_ceil(WARP)),
    Kernel::new(c"place", THREADS, None, |task| task.placement.outputs.div_ceil(TILE)),
];
