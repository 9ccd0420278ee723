// What the host tells the kernels. `task.rs` has the same layout.
//
// A launch serves a batch of tasks, one to each `blockIdx.y`. A kernel that meets data it cannot vouch
// for sets the task's doubt, and the host decodes that field again on the CPU.
#pragma once

// The emulator defines this to check every index. On a device, indices are in range by construction.
#ifndef EXPECT
#define EXPECT(condition)
#endif

typedef unsigned int u32;
typedef unsigned long long u64;

constexpr u32 WARP = 32;
constexpr u32 THREADS = 256;
// The items that one thread of a tile takes, and that the whole block does.
constexpr u32 PER_THREAD = 8;
constexpr u32 TILE = THREADS * PER_THREAD;
constexpr u32 MAX_SENTINELS = 4;
// The integer that stands for a missing value of complex packing.
constexpr u32 MISSING = 0x80000000u;

enum Kind : u32 { ABSENT, DECODED, SIMPLE, COMPLEX, CCSDS };

// Part of a buffer, in words. It starts on a multiple of four.
struct Region {
    u32 start, length;
};

// A table in which a group's number is `base + increment * packed`.
struct Column {
    u32 bit, width, base, increment;
};

struct Complex {
    u32 groups, last_length, missing_codes, order, bias, seeds[2];
    Column references, widths, lengths;
    Region group_tiles, group_table, value_tiles;
};

struct Ccsds {
    u32 option_width, block_size, interval_blocks, preprocessed, sign_bit, padded;
    Region interval_starts, block_starts;
};

struct Placement {
    u32 rows, columns, column_major, alternating, flip_rows, flip_columns, is_identity, outputs;
    Region picked_rows, picked_columns, bitmap, ranks;
};

struct Task {
    u64 out;
    double reference, binary, decimal;
    Kind kind;
    u32 is_double, is_signed, count, width, first_bit, end_bit, doubt;
    float sentinels[MAX_SENTINELS];
    Region data, integers;
    Placement placement;
    Complex complex;
    Ccsds ccsds;
    u32 padding;
};
static_assert(sizeof(Task) == 304, "task.rs has another layout");

// One thread's consecutive integers.
struct alignas(16) ThreadItems {
    u32 numbers[PER_THREAD];
};

template <class T>
struct Span {
    T* items;
    u32 length;

    __device__ T& operator[](u32 index) const {
        EXPECT(index < length);
        return items[index];
    }
};

struct Batch {
    Task* tasks;
    const u32* input;
    u32* scratch;
    // The last kernel copies each task's doubt here, where the host collects them.
    u32* doubts;

    __device__ Task task() const { return tasks[blockIdx.y]; }
    __device__ void doubt() const { tasks[blockIdx.y].doubt = 1; }

    template <class T>
    __device__ Span<const T> uploaded(Region region) const {
        return {reinterpret_cast<const T*>(input + region.start), region.length / u32(sizeof(T) / 4)};
    }

    template <class T>
    __device__ Span<T> working(Region region) const {
        return {reinterpret_cast<T*>(scratch + region.start), region.length / u32(sizeof(T) / 4)};
    }
};

__device__ inline u32 thread_number() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline u32 divide_up(u32 number, u32 divisor) { return (number + divisor - 1) / divisor; }
__device__ inline u32 ones(u32 width) { return u32((1ull << width) - 1); }
__device__ inline u32 big_endian(u32 word) { return __byte_perm(word, 0, 0x0123); }

// A stream of bits. The host ends it with two words of zeros, which any read past the end gets.
struct Bits {
    Span<const u32> words;

    // The 32 bits from `bit` on, the first of them highest.
    __device__ u32 peek(u32 bit) const {
        const u32 word = min(bit / 32, words.length - 2);
        return __funnelshift_l(big_endian(words[word + 1]), big_endian(words[word]), bit);
    }

    __device__ u32 read(u32 bit, u32 width) const { return width == 0 ? 0 : peek(bit) >> (32 - width); }
};
