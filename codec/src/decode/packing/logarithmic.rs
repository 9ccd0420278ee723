//! Simple packing of `ln(value + B)`: template 5.61.

use std::ops::Range;

use super::simple::Simple;
use crate::Result;
use crate::decode::sink::{Job, Packing, Scale, Sink};
use crate::message::Headers;

struct Logarithmic {
    logarithms: Simple,
    bias: f64,
}

pub(super) fn parse(headers: &Headers<'_>) -> Result<Box<dyn Packing>> {
    Ok(Box::new(Logarithmic { logarithms: Simple::parse(headers)?, bias: headers.representation.ieee(21)? }))
}

impl Packing for Logarithmic {
    fn scale(&self) -> Scale {
        Scale::IDENTITY
    }

    fn check(&self, count: usize, length: u64) -> Result<()> {
        self.logarithms.check(count, length)
    }

    fn seek_points(&self, job: &Job<'_>, budget: usize) -> Result<Option<Vec<u8>>> {
        self.logarithms.seek_points(job, budget)
    }

    fn missing_ranges(&self, job: &Job<'_>) -> Result<Vec<Range<u64>>> {
        self.logarithms.missing_ranges(job)
    }

    fn unpack(&self, job: &Job<'_>, sink: &mut dyn Sink) -> Result<()> {
        self.logarithms.unpack(job, &mut Exponential { packing: self, block: Vec::new(), sink })
    }
}

/// Takes logarithms, and passes values on.
struct Exponential<'a> {
    packing: &'a Logarithmic,
    block: Vec<f64>,
    sink: &'a mut dyn Sink,
}

impl Exponential<'_> {
    fn pass(&mut self, first: usize, logarithms: impl Iterator<Item = f64>) {
        let bias = self.packing.bias;
        self.block.clear();
        self.block.extend(logarithms.map(|logarithm| logarithm.exp() - bias));
        self.sink.reals(first, &self.block);
    }
}

impl Sink for Exponential<'_> {
    fn integers(&mut self, first: usize, values: &[u32]) {
        let scale = self.packing.logarithms.scale;
        self.pass(first, values.iter().map(|&integer| scale.apply(integer.into())));
    }

    fn signed(&mut self, first: usize, values: &[i32]) {
        let scale = self.packing.logarithms.scale;
        self.pass(first, values.iter().map(|&integer| scale.apply(integer.into())));
    }

    fn reals(&mut self, first: usize, values: &[f64]) {
        self.pass(first, values.iter().copied());
    }

    fn run(&mut self, first: usize, count: usize, value: f64) {
        self.sink.run(first, count, value.exp() - self.packing.bias);
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{Sample, UNIT_SCALE, pack};

    #[test]
    fn values_are_the_exponentials_less_the_bias() {
        let integers: Vec<u32> = (0..3000).map(|index| index % 7).collect();
        for width in [0, 3, 20] {
            let parameters = [&UNIT_SCALE[..], &[width as u8], &0.5f32.to_be_bytes()].concat();
            let value = |&integer| f64::from(if width == 0 { 0 } else { integer }).exp() - 0.5;
            let expected: Vec<f64> = integers.iter().map(value).collect();
            Sample::grib2(integers.len(), 61, &parameters, pack(&integers, width)).check(&expected);
        }
    }
}
