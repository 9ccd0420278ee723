// CCSDS packing. The host says where each reference interval starts. A thread for each interval then
// finds its blocks, a thread for each block reads its samples, and a thread for each interval undoes
// the preprocessor, which is serial because a difference's meaning depends on the value before it.
#pragma once

#include "task.cuh"

// Runs of zero blocks end with a segment of this many blocks.
constexpr u32 SEGMENT = 64;
// The length of a run that stands for the rest of the segment.
constexpr u32 REST_OF_SEGMENT = 5;
// The start of a block that continues a run of zeros.
constexpr u32 IN_RUN = ~0u;
// The highest code of the second extension that libaec reads.
constexpr u32 MAX_PAIR_CODE = 90;

struct alignas(16) Quad {
    u32 samples[4];
};

// The start of a block, up to its unary codes.
struct BlockHead {
    bool is_zeros, is_pairs;
    u32 reference, codes_bit, codes, binary_width, binary_bits;

    __device__ BlockHead(const Bits& data, const Task& task, u32 bit, bool has_reference) {
        const Ccsds& code = task.ccsds;
        const u32 word = data.peek(bit), option = word >> (32 - code.option_width);
        is_pairs = option == 0 && (word << code.option_width) >> 31;
        is_zeros = option == 0 && !is_pairs;
        bit += code.option_width + (option == 0);
        reference = has_reference ? data.read(bit, task.width) : 0;
        codes_bit = bit + (has_reference ? task.width : 0);

        const u32 samples = code.block_size - has_reference;
        const bool is_plain = option == ones(code.option_width);
        codes = is_zeros ? 1 : is_pairs ? code.block_size / 2 : is_plain ? 0 : samples;
        binary_width = option == 0 ? 0 : is_plain ? task.width : option - 1;
        binary_bits = samples * binary_width;
    }
};

// The bits of `word`, from the highest, up to and with the `count`th that is set.
__device__ inline u32 through_set_bit(u32 word, u32 count) {
    u32 passed = 0;
#pragma unroll
    for (u32 half = 16; half > 0; half /= 2) {
        const u32 set = __popc(word << passed >> (32 - half));
        if (set < count) {
            count -= set;
            passed += half;
        }
    }
    return passed + 1;
}

// The bit after `count` unary codes; past `end` if there are not that many before it.
__device__ inline u32 skip_codes(const Bits& data, u32 bit, u32 count, u32 end) {
    for (; count > 0 && bit <= end; bit += 32) {
        const u32 word = data.peek(bit), set = __popc(word);
        if (set >= count) return bit + through_set_bit(word, count);
        count -= set;
    }
    return bit;
}

// The blocks of one reference interval that hold values.
struct Interval {
    u32 first_block, blocks;

    __device__ Interval(const Task& task, u32 number) {
        const u32 all = divide_up(task.count, task.ccsds.block_size);
        first_block = u32(min(u64(number) * task.ccsds.interval_blocks, u64(all)));
        blocks = min(task.ccsds.interval_blocks, all - first_block);
    }
};

extern "C" __global__ void __launch_bounds__(WARP) find_blocks(Batch batch) {
    const Task task = batch.task();
    if (task.kind != CCSDS) return;
    const Ccsds& code = task.ccsds;
    const Interval interval(task, thread_number());
    if (interval.blocks == 0) return;
    const Bits data = {batch.uploaded<u32>(task.data)};
    const Span<const u32> bounds = batch.uploaded<u32>(code.interval_starts);
    const Span<u32> starts = batch.working<u32>(code.block_starts);
    const u32 end = bounds[thread_number() + 1];
    u32 bit = bounds[thread_number()], block = 0;
    while (block < interval.blocks && bit <= end) {
        starts[interval.first_block + block] = bit;
        const BlockHead head(data, task, bit, code.preprocessed && block == 0);
        bit = skip_codes(data, head.codes_bit, head.codes, end) + head.binary_bits;
        u32 run = 1;
        if (head.is_zeros) {
            const u32 length = bit - head.codes_bit, left = code.interval_blocks - block;
            run = length == REST_OF_SEGMENT ? min(left, SEGMENT - block % SEGMENT)
                                            : length - (length > REST_OF_SEGMENT);
            if (run == 0 || run > left) return batch.doubt();
        }
        for (const u32 stop = min(block + run, interval.blocks); ++block < stop;) {
            starts[interval.first_block + block] = IN_RUN;
        }
    }
    // This also catches seek points that are not this data's.
    if (block < interval.blocks || (code.padded ? (bit + 7) & ~7u : bit) != end) batch.doubt();
}

// Reads unary codes that `find_blocks` has seen to be there.
struct Codes {
    u32 bit, word, left;

    __device__ u32 next(const Bits& data) {
        u32 zeros = 0;
        for (; word == 0; bit += 32) {
            zeros += left;
            word = data.peek(bit);
            left = 32;
        }
        const u32 leading = __clz(word);
        word = word << leading << 1;
        left -= leading + 1;
        return zeros + leading;
    }
};

// The samples of one block, in turn.
struct Samples {
    const Bits& data;
    const BlockHead& head;
    Codes codes;
    u32 binary_bit, second_of_pair;

    __device__ u64 next(u32 index, bool is_reference) {
        if (head.is_pairs && index % 2 == 1) return second_of_pair;
        if (head.is_pairs) {
            // The code of samples a and b is (a + b) * (a + b + 1) / 2 + b. A reference replaces a.
            u32 code = codes.next(data), sum = 0;
            if (code > MAX_PAIR_CODE) return ~0ull;
            while (code > sum) code -= ++sum;
            second_of_pair = code;
            return is_reference ? head.reference : sum - code;
        }
        if (is_reference) return head.reference;
        if (head.is_zeros) return 0;
        const u64 high = head.codes > 0 ? codes.next(data) : 0;
        binary_bit += head.binary_width;
        return high << head.binary_width | data.read(binary_bit - head.binary_width, head.binary_width);
    }
};

extern "C" __global__ void __launch_bounds__(THREADS) read_blocks(Batch batch) {
    const Task task = batch.task();
    const Ccsds& code = task.ccsds;
    const u32 block = thread_number();
    if (task.kind != CCSDS || block >= divide_up(task.count, code.block_size) || task.doubt) return;
    const Span<Quad> out = batch.working<Quad>(task.integers);
    const u32 bit = batch.working<u32>(code.block_starts)[block], quads = code.block_size / 4;
    if (bit == IN_RUN) {
        for (u32 quad = 0; quad < quads; quad++) out[block * quads + quad] = {};
        return;
    }
    const Bits data = {batch.uploaded<u32>(task.data)};
    const bool has_reference = code.preprocessed && block % code.interval_blocks == 0;
    const BlockHead head(data, task, bit, has_reference);
    Samples samples = {
        data, head, {head.codes_bit, 0, 0}, skip_codes(data, head.codes_bit, head.codes, task.end_bit), 0};
    u64 seen = 0;
    for (u32 quad = 0; quad < quads; quad++) {
        Quad next;
#pragma unroll
        for (u32 index = 0; index < 4; index++) {
            const u64 sample = samples.next(index, has_reference && quad == 0 && index == 0);
            seen |= sample;
            next.samples[index] = u32(sample);
        }
        out[block * quads + quad] = next;
    }
    if (seen > ones(task.width)) batch.doubt();
}

// Differences 0, -1, 1, -2 and so on are mapped to 0, 1, 2, 3, for as long as both signs are possible.
// Beyond that, the number is the value's distance from the nearer end of the range.
__device__ inline u32 unmap(u32 value, u32 mapped, u32 highest) {
    const u32 half = mapped / 2, size = mapped - half;
    return value < size ? mapped : value > highest - size ? highest - mapped : value + (half ^ (half - size));
}

extern "C" __global__ void __launch_bounds__(WARP) predict(Batch batch) {
    const Task task = batch.task();
    if (task.kind != CCSDS || !task.ccsds.preprocessed || task.doubt) return;
    const Interval interval(task, thread_number());
    if (interval.blocks == 0) return;
    const Span<ThreadItems> all_items = batch.working<ThreadItems>(task.integers);
    const u32 per_block = task.ccsds.block_size / PER_THREAD, highest = ones(task.width),
              flip = task.ccsds.sign_bit;
    const u32 first = interval.first_block * per_block, last = first + interval.blocks * per_block - 1;
    // Two loads run ahead, so that the serial chain does not wait for memory.
    ThreadItems next = all_items[first], after = all_items[min(first + 1, last)];
    // Flipping the sign bit maps two's complement to unsigned numbers in the same order. From a value of
    // zero a number stands for itself, so the reference needs no case of its own.
    next.numbers[0] ^= flip;
    u32 value = 0;
    for (u32 at = first; at <= last; at++) {
        ThreadItems own = next;
        next = after;
        after = all_items[min(at + 2, last)];
#pragma unroll
        for (u32 index = 0; index < PER_THREAD; index++) {
            value = unmap(value, own.numbers[index], highest);
            own.numbers[index] = value ^ flip;
        }
        all_items[at] = own;
    }
}
