//! The choice of instruction set, and the vector that kernels are written in.

pub use fearless_simd::Simd;
use fearless_simd::prelude::*;
use fearless_simd::u32x16;

use crate::fork_safe::Lazy;
use crate::{Error, Result};

/// The lanes in one [`Vector`].
pub(crate) const LANES: usize = 16;

/// One AVX-512 register, two of AVX2 or four of NEON. Its arithmetic wraps.
pub(crate) type Vector<S> = u32x16<S>;

/// Keeps vectors within cache lines.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(64))]
pub(crate) struct Aligned<T>(pub(crate) T);

/// An instruction set that this machine has. Each one is a copy of every kernel.
#[derive(Clone, Copy, Debug)]
pub enum Level {
    #[cfg(target_arch = "x86_64")]
    Avx512(fearless_simd::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::Avx2),
    Baseline(Baseline),
}

/// What every machine of the target has: on x86 that leaves unpacking to scalar code.
#[cfg(any(target_arch = "x86_64", target_arch = "x86"))]
type Baseline = fearless_simd::Sse2;
#[cfg(target_arch = "aarch64")]
type Baseline = fearless_simd::Neon;
#[cfg(not(any(target_arch = "x86_64", target_arch = "x86", target_arch = "aarch64")))]
type Baseline = fearless_simd::Fallback;

const BASELINE_NAME: &str = if cfg!(target_arch = "aarch64") { "neon" } else { "scalar" };

/// The values of `GRIBZARR_SIMD`, best first.
const NAMES: [&str; 4] = ["avx512", "avx2", "neon", "scalar"];

impl Level {
    fn baseline() -> Self {
        let level = fearless_simd::Level::baseline();
        #[cfg(any(target_arch = "x86_64", target_arch = "x86"))]
        let token = level.as_sse2();
        #[cfg(target_arch = "aarch64")]
        let token = level.as_neon();
        #[cfg(not(any(target_arch = "x86_64", target_arch = "x86", target_arch = "aarch64")))]
        let token = level.is_fallback().then(Baseline::new);
        Self::Baseline(token.expect("the target has its own baseline"))
    }

    /// The level of this name, if the machine has it.
    fn named(name: &str) -> Option<Self> {
        match name {
            #[cfg(target_arch = "x86_64")]
            "avx512" => fearless_simd::Level::new().as_avx512().map(Self::Avx512),
            #[cfg(target_arch = "x86_64")]
            "avx2" => fearless_simd::Level::new().as_avx2().map(Self::Avx2),
            BASELINE_NAME => Some(Self::baseline()),
            _ => None,
        }
    }

    /// AVX2 in place of AVX-512, if its registers have this many bytes.
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    pub(crate) fn narrowed_to(self, bytes: usize) -> Self {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) if bytes <= register_bytes::<fearless_simd::Avx2>() => {
                Self::named("avx2").unwrap_or(self)
            }
            _ => self,
        }
    }

    /// The best level that is no better than `ceiling`, or else the baseline, with its name.
    fn at_most(ceiling: &str) -> Option<(&'static str, Self)> {
        let ceiling = ceiling.trim().to_ascii_lowercase();
        let best = NAMES.iter().position(|&name| ceiling.is_empty() || name == ceiling)?;
        let level = NAMES[best..].iter().find_map(|&name| Some((name, Self::named(name)?)));
        Some(level.unwrap_or((BASELINE_NAME, Self::baseline())))
    }
}

static CHOSEN: Lazy<Result<(&str, Level)>> = Lazy::new(|| {
    let ceiling = std::env::var("GRIBZARR_SIMD").unwrap_or_default();
    Level::at_most(&ceiling).ok_or_else(|| {
        Error::usage(format!("GRIBZARR_SIMD must be one of {}, not {ceiling:?}", NAMES.join(", ")))
    })
});

/// The instruction set that decoders use: the machine's best, unless `GRIBZARR_SIMD` holds it down.
pub fn instruction_set() -> Result<&'static str> {
    CHOSEN.as_ref().map(|&(name, _)| name).map_err(Error::clone)
}

/// The level to run at. Decoding reports a bad `GRIBZARR_SIMD` before it gets here.
#[inline]
pub fn level() -> Level {
    #[cfg(test)]
    if let Some(level) = FORCED.get() {
        return level;
    }
    CHOSEN.as_ref().map_or_else(|_| Level::baseline(), |&(_, level)| level)
}

#[cfg(test)]
thread_local!(static FORCED: std::cell::Cell<Option<Level>> = const { std::cell::Cell::new(None) });

/// Runs `test` on this thread once at each level that the machine has.
#[cfg(test)]
pub(crate) fn at_every_level(mut test: impl FnMut()) {
    for level in NAMES.into_iter().filter_map(Level::named) {
        FORCED.set(Some(level));
        test();
    }
    FORCED.set(None);
}

/// Compiles `body` for each level and runs it at the chosen one, with `simd` as its token.
///
/// Only code that is `#[inline(always)]` into `body` gets the level's instructions.
#[doc(hidden)]
#[macro_export]
macro_rules! dispatch {
    ($simd:ident => $body:expr) => {
        $crate::decode::simd::dispatch!(@at $crate::decode::simd::level(), $simd => $body)
    };
    (@at $level:expr, $simd:ident => $body:expr) => {{
        use $crate::decode::simd::Level;
        match $level {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512($simd) => $crate::decode::simd::dispatch!(@run $simd, $body),
            #[cfg(target_arch = "x86_64")]
            Level::Avx2($simd) => $crate::decode::simd::dispatch!(@run $simd, $body),
            Level::Baseline($simd) => $crate::decode::simd::dispatch!(@run $simd, $body),
        }
    }};
    (@run $simd:ident, $body:expr) => {
        $crate::decode::simd::Simd::vectorize($simd, #[inline(always)] || $body)
    };
}
pub use dispatch;

/// The bytes in one register of `S`.
#[inline(always)]
pub(crate) const fn register_bytes<S: Simd>() -> usize {
    <S::u8s as SimdBase<S>>::LEN
}

/// 0, 1, 2 and so on.
#[inline(always)]
pub(crate) fn lane_numbers<S: Simd>(simd: S) -> Vector<S> {
    Vector::load_array(simd, [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15])
}
