//! Random fields, packed bit by bit as the standards describe.

use fastrand::Rng;

use crate::decode::bits::ones;

/// Section 5 from octet 20, with its template, and section 7.
pub(super) struct Encoded {
    pub(super) template: u16,
    pub(super) parameters: Vec<u8>,
    pub(super) data: Vec<u8>,
    /// What it packs; `None` is missing.
    pub(super) integers: Vec<Option<u64>>,
}

#[derive(Default)]
pub(super) struct Bits {
    pub(super) bytes: Vec<u8>,
    length: usize,
}

impl Bits {
    pub(super) fn put(&mut self, number: u64, width: u32) {
        for place in (0..width).rev() {
            self.bytes.resize(self.length / 8 + 1, 0);
            self.bytes[self.length / 8] |= (number >> place & 1) as u8 * (0x80 >> (self.length % 8));
            self.length += 1;
        }
    }

    pub(super) fn put_all(&mut self, numbers: impl IntoIterator<Item = u64>, width: u32) {
        for number in numbers {
            self.put(number, width);
        }
    }

    fn unary(&mut self, number: u64) {
        self.length += number as usize;
        self.put(1, 1);
    }

    fn pad(&mut self) {
        self.length = self.length.next_multiple_of(8);
    }
}

fn width_of(number: u64) -> u32 {
    u64::BITS - number.leading_zeros()
}

/// Stretches that rest, drift or jump, often against the ends of the range.
fn terrain(random: &mut Rng, count: usize, width: u32) -> Vec<i64> {
    let (max, mut values) = (i64::from(ones(width)), Vec::new());
    let (mut value, roughest) = (random.i64(0..=max), random.u32(0..=width));
    while values.len() < count {
        let (step, rarity) = (i64::from(ones(random.u32(0..=roughest))), [1, 1, 4, 30][random.usize(..4)]);
        let length = if random.u8(..8) == 0 { random.usize(1..5000) } else { random.usize(1..200) };
        if random.u8(..12) == 0 && roughest + 3 > width {
            value = [0, max][random.usize(..2)];
        }
        for _ in 0..length {
            if random.u8(..rarity) == 0 {
                value = (value + random.i64(-step..=step)).clamp(0, max);
            }
            values.push(value);
        }
    }
    values.truncate(count);
    values
}

/// Whether each of `count` points is kept, in stretches of every density.
pub(super) fn patches(random: &mut Rng, count: usize) -> Vec<bool> {
    let mut kept = Vec::new();
    while kept.len() < count {
        let (density, longest) =
            ([0, 1, 8, 15, 16, 16, 16][random.usize(..7)], [5, 100, 3000][random.usize(..3)]);
        (0..random.usize(1..longest)).for_each(|_| kept.push(random.u8(..16) < density));
    }
    kept.truncate(count);
    kept
}

pub(super) fn simple(random: &mut Rng, count: usize) -> Encoded {
    let (widest, mut bits) = ([16, 32, 64][random.usize(..3)], Bits::default());
    let width = random.u32(1..=widest);
    let integers: Vec<_> = (0..count).map(|_| random.u64(..) >> (64 - width)).collect();
    bits.put_all(integers.iter().copied(), width);
    Encoded {
        template: 0,
        parameters: vec![width as u8, 0],
        data: bits.bytes,
        integers: integers.into_iter().map(Some).collect(),
    }
}

/// Templates 5.2 and 5.3, in groups of any shape.
pub(super) fn complex(random: &mut Rng, count: usize) -> Encoded {
    let (order, codes) = (random.usize(0..=2), [0, 0, 1, 2][random.usize(..4)]);
    let widest = [12, 20, if codes == 0 { 32 - order as u32 } else { 27 }][random.usize(..3)];
    let width = random.u32(1..=widest);
    let present = if codes == 0 { vec![true; count] } else { patches(random, count) };
    let mut values = terrain(random, present.iter().filter(|&&present| present).count(), width);
    if width >= 27 {
        // Nothing but its first value or its references tells that a field uses the highest bit.
        values.iter_mut().take(1).for_each(|first| *first = i64::from(ones(width)));
    }
    let spread = |values: &[i64]| {
        let mut values = values.iter();
        present.iter().map(|&present| present.then(|| *values.next().unwrap() as u64)).collect::<Vec<_>>()
    };
    let mut differences = values.clone();
    for _ in 0..order {
        (1..differences.len()).rev().for_each(|index| differences[index] -= differences[index - 1]);
    }
    let least = differences.iter().skip(order).copied().min().filter(|_| order > 0).unwrap_or(0);
    for (index, difference) in differences.iter_mut().enumerate() {
        *difference = if index < order { 0 } else { *difference - least };
    }

    let (numbers, shortest, increment) = (spread(&differences), random.usize(0..4), random.usize(1..4));
    let (most_steps, mut groups, mut rest) = ([3, 12, 40, 900][random.usize(..4)], Vec::new(), &numbers[..]);
    while !rest.is_empty() {
        let equal = rest.iter().take_while(|&&number| number == rest[0]).count();
        let steps = if equal > 50 { (equal - shortest) / increment } else { random.usize(0..=most_steps) };
        let group;
        (group, rest) = rest.split_at(rest.len().min(shortest + steps * increment));
        let (low, high) = (group.iter().flatten().min().copied(), group.iter().flatten().max().copied());
        let is_even = low == high && group.iter().all(|&number| number == low);
        let width = if is_even { 0 } else { width_of(high.unwrap() - low.unwrap() + codes) };
        groups.push((low, width, steps as u64, group));
    }
    let least_width = groups.iter().map(|group| group.1).min().unwrap_or(0);
    let greatest = |column: &dyn Fn(usize) -> u64| width_of((0..groups.len()).map(column).max().unwrap_or(0));
    let reference_bits =
        greatest(&|group| groups[group].0.unwrap_or(0) + codes).max(if width >= 27 { 28 } else { 0 });
    let width_bits = greatest(&|group| (groups[group].1 - least_width).into());
    let length_bits = greatest(&|group| groups[group].2);
    let mut missing = |width: u32| u64::from(ones(width)).saturating_sub(random.u64(..codes.max(1)));

    let mut bits = Bits::default();
    if order > 0 {
        (0..order).for_each(|index| bits.put(values.get(index).map_or(0, |&first| first as u64), 40));
        bits.put(u64::from(least < 0) << 39 | least.unsigned_abs(), 40);
    }
    bits.put_all(
        groups.iter().map(|group| group.0.unwrap_or_else(|| missing(reference_bits))),
        reference_bits,
    );
    bits.pad();
    bits.put_all(groups.iter().map(|group| (group.1 - least_width).into()), width_bits);
    bits.pad();
    bits.put_all(groups.iter().map(|group| group.2), length_bits);
    bits.pad();
    for &(low, width, _, group) in &groups {
        for number in group {
            bits.put(number.map_or_else(|| missing(width), |number| number - low.unwrap()), width);
        }
    }
    let word = |number: usize| (number as u32).to_be_bytes();
    let parameters = [
        &[reference_bits as u8, 0, 1, codes as u8][..],
        &[0; 8],
        &word(groups.len()),
        &[least_width as u8, width_bits as u8],
        &word(shortest),
        &[increment as u8],
        &word(groups.last().map_or(0, |group| group.3.len())),
        &[length_bits as u8, order as u8, 5],
    ];
    Encoded {
        template: if order == 0 { 2 } else { 3 },
        parameters: parameters.concat(),
        data: bits.bytes,
        integers: spread(&values),
    }
}

/// Template 5.42, with every flag, by a coder that sometimes picks a poor option.
pub(super) fn ccsds(random: &mut Rng, count: usize) -> Encoded {
    let widest = [4, 16, 16, 32][random.usize(..4)];
    let (width, size) = (random.u32(1..=widest), [8, 16, 32, 32, 32, 64, 2, 22, 130][random.usize(..9)]);
    let blocks = [1, 3, 64, 128, 128, 150, 4096][random.usize(..7)];
    let (signed, preprocessed, restricted, padded) =
        (random.u8(..4) == 0, random.u8(..5) > 0, random.bool(), random.bool());
    let option_width = match width {
        ..=4 if restricted => width.div_ceil(2),
        _ => width.max(8).next_power_of_two().ilog2(),
    };
    let (values, mut bits) = (terrain(random, count, width), Bits::default());
    let offset = if signed && preprocessed { 1 << (width - 1) } else { 0 };
    let integer = |value: i64| (value - offset) as u64 & u64::from(ones(width));
    for interval in values.chunks(size * blocks) {
        let mut samples: Vec<u64> = interval.iter().map(|&value| value as u64).collect();
        if preprocessed {
            samples[0] = 0;
            for (sample, pair) in samples[1..].iter_mut().zip(interval.windows(2)) {
                let (difference, room) = (pair[1] - pair[0], pair[0].min(i64::from(ones(width)) - pair[0]));
                let size = difference.abs();
                *sample = if size > room { room + size } else { 2 * size - i64::from(difference < 0) } as u64;
            }
        }
        samples.resize(samples.len().next_multiple_of(size), 0);
        let mut block = 0;
        while block * size < samples.len() {
            let reference = (preprocessed && block == 0).then(|| integer(interval[0]));
            let segment = &samples[block * size..samples.len().min((block / 64 + 1) * 64 * size)];
            block += ccsds_block(random, &mut bits, segment, reference, (size, width, option_width));
        }
        if padded {
            bits.pad();
        }
    }
    let flags = u8::from(signed)
        | 6
        | u8::from(preprocessed) << 3
        | u8::from(restricted) << 4
        | u8::from(padded) << 5;
    let parameters = [&[width as u8, 0, flags, size as u8][..], &(blocks as u16).to_be_bytes()].concat();
    Encoded {
        template: 42,
        parameters,
        data: bits.bytes,
        integers: values.into_iter().map(|value| Some(integer(value))).collect(),
    }
}

/// Codes the first block of `segment`, or its first run of zeros. Returns the number of blocks.
fn ccsds_block(
    random: &mut Rng,
    bits: &mut Bits,
    segment: &[u64],
    reference: Option<u64>,
    (size, width, option_width): (usize, u32, u32),
) -> usize {
    let mut begin = |option: u64, extra: u32| {
        bits.put(option, option_width + extra);
        bits.put_all(reference, width);
    };
    let zero_blocks = segment.iter().take_while(|&&sample| sample == 0).count() / size;
    let (block, samples) = (&segment[..size], &segment[usize::from(reference.is_some())..size]);
    let high_bits = |low_width: u32| samples.iter().map(|sample| sample >> low_width).sum::<u64>();
    let thrift = if random.u8(..10) == 0 { 9 } else { 2 };
    let low_width =
        (0..ones(option_width) - 1).find(|&low_width| high_bits(low_width) <= thrift * size as u64);
    if zero_blocks > 0 {
        begin(0, 1);
        bits.unary(match zero_blocks {
            ..5 => zero_blocks - 1,
            _ if zero_blocks * size == segment.len() => 4,
            _ => zero_blocks,
        } as u64);
        return zero_blocks;
    } else if high_bits(0) < size as u64 && block.iter().all(|&sample| sample < 7) && random.bool() {
        begin(1, 1);
        block
            .chunks(2)
            .for_each(|pair| bits.unary((pair[0] + pair[1]) * (pair[0] + pair[1] + 1) / 2 + pair[1]));
    } else if let Some(low_width) = low_width.filter(|_| random.u8(..50) > 0) {
        begin(u64::from(low_width) + 1, 0);
        for sample in samples {
            bits.unary(sample >> low_width);
        }
        bits.put_all(samples.iter().copied(), low_width);
    } else {
        begin(ones(option_width).into(), 0);
        bits.put_all(samples.iter().copied(), width);
    }
    1
}
