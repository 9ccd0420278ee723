//! JPEG2000 packing: templates 5.40 and 5.40000.
//!
//! The decoder takes Part 1 codestreams of one component, and cites ITU-T T.800 by annex and table.
//! `codestream`, `parameters`, `structure` and `packets` find the bytes of each code-block, `blocks`
//! decodes the ones that are needed, and `synthesis` and `wavelet` turn them into samples.

mod blocks;
mod codestream;
mod geometry;
mod image;
mod packet_header;
mod packets;
mod parameters;
mod structure;
mod synthesis;
#[cfg(test)]
mod tests;
mod wavelet;

use std::fmt::Display;

use self::structure::Structure;
use crate::decode::sink::{Job, Packing, Scale, Sink};
use crate::message::Headers;
use crate::{Error, Result};

struct Jpeg2000 {
    scale: Scale,
    /// Whether the field has no bits, and so no codestream.
    constant: bool,
}

pub(crate) fn parse(headers: &Headers<'_>) -> Result<Box<dyn Packing>> {
    let constant = headers.representation.u8(20)? == 0 || headers.data.is_empty();
    Ok(Box::new(Jpeg2000 { scale: Scale::parse(headers)?, constant }))
}

impl Packing for Jpeg2000 {
    fn scale(&self) -> Scale {
        self.scale
    }

    fn unpack(&self, job: &Job<'_>, sink: &mut dyn Sink) -> Result<()> {
        if self.constant {
            sink.run(0, job.count, self.scale.reference);
            return Ok(());
        }
        let structure = Structure::parse(job.whole()?, job.count)?;
        image::decode(&structure, job.wanted, job.split, &mut |first, samples| {
            if structure.signed {
                sink.signed(first, bytemuck::cast_slice(samples));
            } else {
                sink.integers(first, samples);
            }
        })
    }
}

fn damaged(fault: impl Display) -> Error {
    Error::damaged(format!("the JPEG2000 data {fault}"))
}

fn unsupported(feature: impl Display) -> Error {
    Error::unsupported(format!("the JPEG2000 data has {feature}, which gribzarr does not decode"))
}
