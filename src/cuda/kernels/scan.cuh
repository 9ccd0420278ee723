// Prefix sums over a field in three launches: the total of each tile, a scan of the totals, and a scan
// within each tile. No block waits for another, so nothing depends on the order in which they run.
#pragma once

#include "task.cuh"

// What a stretch of numbers adds up to. Sums wrap, which is exact for results of 32 bits.
struct Sums {
    u32 count, sum, sum_of_sums;

    __device__ Sums then(Sums next) const {
        return {count + next.count, sum + next.sum, sum_of_sums + sum * next.count + next.sum_of_sums};
    }

    __device__ Sums then(u32 number) const { return {count + 1, sum + number, sum_of_sums + sum + number}; }
};

struct Tile {
    // Of the tile itself, until `scan_tiles` makes it of all before.
    Sums sums;
    // Its first two numbers, as far as it has them.
    u32 heads[2];
};

__device__ inline Sums from_earlier_lane(Sums sums, u32 distance) {
    return {__shfl_up_sync(~0u, sums.count, distance), __shfl_up_sync(~0u, sums.sum, distance),
            __shfl_up_sync(~0u, sums.sum_of_sums, distance)};
}

struct Scanned {
    Sums before, total;
};

// The sums of the threads before this one, and of all. The whole block must call it.
__device__ inline Scanned scan_block(Sums own) {
    __shared__ Sums warps[THREADS / WARP];
    const u32 lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    Sums through = own;
    for (u32 distance = 1; distance < WARP; distance *= 2) {
        const Sums earlier = from_earlier_lane(through, distance);
        if (lane >= distance) through = earlier.then(through);
    }
    if (lane == WARP - 1) warps[warp] = through;
    __syncthreads();
    Scanned scanned = {};
    for (u32 index = 0; index < THREADS / WARP; index++) {
        if (index == warp) scanned.before = scanned.total.then(through);
        scanned.total = scanned.total.then(warps[index]);
    }
    // Takes the thread's own share off again.
    Sums& before = scanned.before;
    before.count -= own.count;
    before.sum -= own.sum;
    before.sum_of_sums -= before.sum * own.count + own.sum_of_sums;
    __syncthreads();
    return scanned;
}

// Run by one block. With `HEADS`, a spare tile after the last gets the heads of the whole field.
template <bool HEADS>
__device__ void scan_tiles(Span<Tile> tiles, u32 count) {
    if (HEADS && threadIdx.x == 0) tiles[count] = {};
    Sums carried = {};
    for (u32 first = 0; first < count; first += THREADS) {
        const u32 index = first + threadIdx.x;
        const Sums own = index < count ? tiles[index].sums : Sums{};
        const Scanned scanned = scan_block(own);
        const Sums before = carried.then(scanned.before);
        if (index < count) tiles[index].sums = before;
        for (u32 head = 0; HEADS && head < own.count && before.count + head < 2; head++) {
            tiles[count].heads[before.count + head] = tiles[index].heads[head];
        }
        carried = carried.then(scanned.total);
    }
}
