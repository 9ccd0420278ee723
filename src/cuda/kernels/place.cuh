// The last step for every task. Each output finds its stored point, then its coded value through the
// bitmap, and scales it. Simple packing is read here, since any of its values can be found at once.
#pragma once

#include "task.cuh"

// The points from one rank of a bitmap to the next.
constexpr u32 RANK_SPACING = 128;

struct alignas(16) BitmapPiece {
    u32 words[RANK_SPACING / 32];
};

__device__ inline u32 mirror(u32 index, u32 length, bool flip) { return flip ? length - 1 - index : index; }

__device__ inline u32 stored_point(const Batch& batch, const Placement& order, u32 output) {
    if (order.is_identity) return output;
    const bool is_picked = order.picked_columns.length > 0;
    const u32 across = is_picked ? order.picked_columns.length : order.columns;
    u32 row = output / across, column = output % across;
    if (is_picked) {
        row = batch.uploaded<u32>(order.picked_rows)[row];
        column = batch.uploaded<u32>(order.picked_columns)[column];
    }
    row = mirror(row, order.rows, order.flip_rows);
    column = mirror(column, order.columns, order.flip_columns);
    const u32 line = order.column_major ? column : row, along = order.column_major ? row : column;
    const u32 length = order.column_major ? order.rows : order.columns;
    return line * length + mirror(along, length, order.alternating && line % 2 == 1);
}

// Turns a stored point into the number of its coded value, if it has one.
__device__ inline bool apply_bitmap(const Batch& batch, const Placement& order, u32& point) {
    if (order.bitmap.length == 0) return true;
    const BitmapPiece piece = batch.uploaded<BitmapPiece>(order.bitmap)[point / RANK_SPACING];
    const u32 own_word = point % RANK_SPACING / 32;
    u32 rank = batch.uploaded<u32>(order.ranks)[point / RANK_SPACING], own = 0;
#pragma unroll
    for (u32 word = 0; word < RANK_SPACING / 32; word++) {
        if (word < own_word) rank += __popc(piece.words[word]);
        if (word == own_word) own = big_endian(piece.words[word]) >> (31 - point % 32);
    }
    point = rank + __popc(own >> 1);
    return own & 1;
}

// The same NaN as the CPU's. Converting one would give other bits.
__device__ inline void set_missing(float& value) { value = __int_as_float(0x7fc00000); }
__device__ inline void set_missing(double& value) { value = __longlong_as_double(0x7ff8000000000000); }

// Returns whether the output has a value.
template <class T>
__device__ bool value_at(const Batch& batch, const Task& task, u32 output, T& value) {
    if (task.kind == ABSENT) return false;
    if (task.kind == DECODED) {
        value = batch.uploaded<T>(task.data)[output];
        return true;
    }
    u32 coded = stored_point(batch, task.placement, output);
    if (!apply_bitmap(batch, task.placement, coded)) return false;
    EXPECT(coded < task.count);
    const u32 integer = task.kind == SIMPLE ? Bits{batch.uploaded<u32>(task.data)}.read(
                                                  task.first_bit + coded * task.width, task.width)
                                            : batch.working<u32>(task.integers)[coded];
    bool is_missing = task.complex.missing_codes > 0 && integer == MISSING;
    const double number = task.is_signed ? double(int(integer)) : double(integer);
    value = T((number * task.binary + task.reference) * task.decimal);
    // Unused sentinels are NaN, which equals nothing.
#pragma unroll
    for (u32 index = 0; index < MAX_SENTINELS; index++) is_missing |= float(value) == task.sentinels[index];
    return !is_missing;
}

template <class T>
__device__ void place_tile(const Batch& batch, const Task& task) {
    const Span<T> out = {reinterpret_cast<T*>(task.out), task.placement.outputs};
    // All loads come before any store, so that they can be in flight together.
    T values[PER_THREAD];
#pragma unroll
    for (u32 index = 0; index < PER_THREAD; index++) {
        const u32 output = blockIdx.x * TILE + index * THREADS + threadIdx.x;
        if (output >= out.length || !value_at(batch, task, output, values[index])) set_missing(values[index]);
    }
#pragma unroll
    for (u32 index = 0; index < PER_THREAD; index++) {
        const u32 output = blockIdx.x * TILE + index * THREADS + threadIdx.x;
        if (output < out.length) out[output] = values[index];
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) place(Batch batch) {
    const Task task = batch.task();
    if (thread_number() == 0) batch.doubts[blockIdx.y] = task.doubt;
    if (blockIdx.x * TILE >= task.placement.outputs || task.doubt) return;
    if (task.is_double) {
        place_tile<double>(batch, task);
    } else {
        place_tile<float>(batch, task);
    }
}
