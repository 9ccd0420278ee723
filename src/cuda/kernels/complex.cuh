// Complex packing. One scan over the groups finds where each starts, and one over the values undoes
// spatial differencing. Work is shared out by values, so that the lengths of groups do not matter.
#pragma once

#include "scan.cuh"

struct alignas(16) Group {
    u32 first_value, bit, reference, width;
};

// A group's width and length.
struct Extent {
    u32 width, length;

    // The scan's count is of values, and its sum of bits.
    __device__ Sums sums() const { return {length, length * width, 0}; }
};

// Saturates, so that a number too large is caught where it is used.
__device__ inline u32 read_column(const Bits& data, Column column, u32 group) {
    const u64 number =
        column.base + u64(column.increment) * data.read(column.bit + group * column.width, column.width);
    return number >> 32 ? ~0u : u32(number);
}

__device__ inline Sums read_extents(const Bits& data, const Complex& code, Extent (&extents)[PER_THREAD]) {
    Sums sums = {};
#pragma unroll
    for (u32 index = 0; index < PER_THREAD; index++) {
        const u32 group = thread_number() * PER_THREAD + index;
        extents[index] = {};
        if (group < code.groups) {
            const u32 length =
                group + 1 == code.groups ? code.last_length : read_column(data, code.lengths, group);
            extents[index] = {read_column(data, code.widths, group), length};
        }
        sums = sums.then(extents[index].sums());
    }
    return sums;
}

extern "C" __global__ void __launch_bounds__(THREADS) sum_groups(Batch batch) {
    const Task task = batch.task();
    if (task.kind != COMPLEX || blockIdx.x * TILE >= task.complex.groups) return;
    Extent extents[PER_THREAD];
    const Sums total =
        scan_block(read_extents({batch.uploaded<u32>(task.data)}, task.complex, extents)).total;
    if (threadIdx.x == 0) batch.working<Tile>(task.complex.group_tiles)[blockIdx.x].sums = total;
}

extern "C" __global__ void __launch_bounds__(THREADS) scan_groups(Batch batch) {
    const Task task = batch.task();
    if (task.kind != COMPLEX) return;
    scan_tiles<false>(batch.working<Tile>(task.complex.group_tiles), divide_up(task.complex.groups, TILE));
}

// Writes the table of groups and checks it. The sums may wrap, but only after a group that fails.
extern "C" __global__ void __launch_bounds__(THREADS) locate_groups(Batch batch) {
    const Task task = batch.task();
    const Complex& code = task.complex;
    if (task.kind != COMPLEX || blockIdx.x * TILE >= code.groups) return;
    const Bits data = {batch.uploaded<u32>(task.data)};
    const Span<Group> groups = batch.working<Group>(code.group_table);
    Extent extents[PER_THREAD];
    const Sums in_tile = scan_block(read_extents(data, code, extents)).before;
    Sums before = batch.working<Tile>(code.group_tiles)[blockIdx.x].sums.then(in_tile);
    // Wider values could be mistaken for the mark of a missing one.
    const u32 max_width = code.missing_codes > 0 ? 30 : 32;
#pragma unroll
    for (u32 index = 0; index < PER_THREAD; index++) {
        const u32 group = thread_number() * PER_THREAD + index;
        if (group >= code.groups) break;
        const Extent extent = extents[index];
        const u32 bit = task.first_bit + before.sum, reference = read_column(data, code.references, group);
        const bool is_missing =
            extent.width == 0 && u64(reference) + code.missing_codes > ones(code.references.width);
        groups[group] = {before.count, bit, is_missing ? MISSING : reference + code.bias, extent.width};

        const bool is_last = group + 1 == code.groups;
        const u64 end = u64(before.count) + extent.length, end_bit = bit + u64(extent.length) * extent.width;
        if (extent.width > max_width || end_bit > task.end_bit || end > task.count ||
            (is_last && end < task.count)) {
            batch.doubt();
        }
        if (is_last) groups[code.groups] = {task.count, 0, 0, 0};
        before = before.then(extent.sums());
    }
}

// The group that holds a value, which is one of those from `low` on.
__device__ inline u32 find_group(Span<Group> groups, u32 low, u32 high, u32 value) {
    while (high - low > 1) {
        const u32 middle = low + (high - low) / 2;
        if (groups[middle].first_value <= value) {
            low = middle;
        } else {
            high = middle;
        }
    }
    return low;
}

// Whether a number takes part in the differencing.
__device__ inline bool is_present(const Task& task, u32 index, u32 number) {
    return thread_number() * PER_THREAD + index < task.count &&
           (task.complex.missing_codes == 0 || number != MISSING);
}

__device__ inline Sums sum_own(const Task& task, const ThreadItems& own) {
    Sums sums = {};
#pragma unroll
    for (u32 index = 0; index < PER_THREAD; index++) {
        if (is_present(task, index, own.numbers[index])) sums = sums.then(own.numbers[index]);
    }
    return sums;
}

__device__ inline ThreadItems unpack_own(const Batch& batch, const Task& task) {
    const Complex& code = task.complex;
    const Bits data = {batch.uploaded<u32>(task.data)};
    const Span<Group> groups = batch.working<Group>(code.group_table);
    const u32 first = thread_number() * PER_THREAD;
    ThreadItems own = {};
    if (first >= task.count) return own;
    u32 at = find_group(groups, 0, code.groups, first);
    Group group = groups[at], next = groups[at + 1];
#pragma unroll
    for (u32 index = 0; index < PER_THREAD; index++) {
        const u32 value = first + index;
        if (value >= task.count) break;
        if (value >= next.first_value) {
            // Groups may be empty, and then the next with values may be far.
            at = value < groups[at + 2].first_value ? at + 1 : find_group(groups, at, code.groups, value);
            group = groups[at];
            next = groups[at + 1];
        }
        const u32 packed = data.read(group.bit + (value - group.first_value) * group.width, group.width);
        const bool is_missing = group.width > 0 && ones(group.width) - packed < code.missing_codes;
        own.numbers[index] = is_missing ? MISSING : group.reference + packed;
    }
    return own;
}

extern "C" __global__ void __launch_bounds__(THREADS) unpack_groups(Batch batch) {
    const Task task = batch.task();
    if (task.kind != COMPLEX || blockIdx.x * TILE >= task.count || task.doubt) return;
    const ThreadItems own = unpack_own(batch, task);
    batch.working<ThreadItems>(task.integers)[thread_number()] = own;
    if (task.complex.order == 0) return;

    const Scanned scanned = scan_block(sum_own(task, own));
    Tile& tile = batch.working<Tile>(task.complex.value_tiles)[blockIdx.x];
    if (threadIdx.x == 0) tile.sums = scanned.total;
    u32 rank = scanned.before.count;
#pragma unroll
    for (u32 index = 0; index < PER_THREAD; index++) {
        if (rank < 2 && is_present(task, index, own.numbers[index]))
            tile.heads[rank++] = own.numbers[index];
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) scan_differences(Batch batch) {
    const Task task = batch.task();
    if (task.kind != COMPLEX || task.complex.order == 0 || task.doubt) return;
    scan_tiles<true>(batch.working<Tile>(task.complex.value_tiles), divide_up(task.count, TILE));
}

extern "C" __global__ void __launch_bounds__(THREADS) integrate(Batch batch) {
    const Task task = batch.task();
    const Complex& code = task.complex;
    if (task.kind != COMPLEX || code.order == 0 || blockIdx.x * TILE >= task.count || task.doubt) return;
    const Span<Tile> tiles = batch.working<Tile>(code.value_tiles);
    ThreadItems& place = batch.working<ThreadItems>(task.integers)[thread_number()];
    ThreadItems own = place;

    // The seeds replace the first differences, wherever missing values have pushed those. Sums are
    // linear, so starting from this state has the same effect.
    const Tile& field = tiles[divide_up(task.count, TILE)];
    const u32 first = code.seeds[0] - field.heads[0],
              second = code.order == 2 ? code.seeds[1] - field.heads[1] : 0;
    const Sums start = {0, first + second, 0 - second};

    Sums sums = start.then(tiles[blockIdx.x].sums).then(scan_block(sum_own(task, own)).before);
#pragma unroll
    for (u32 index = 0; index < PER_THREAD; index++) {
        if (!is_present(task, index, own.numbers[index])) continue;
        sums = sums.then(own.numbers[index]);
        own.numbers[index] = code.order == 1 ? sums.sum : sums.sum_of_sums;
    }
    place = own;
}
