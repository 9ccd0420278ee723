// Enough of CUDA C++ to compile the kernels for the host and run them.
//
// Each thread of a block is a fibre. A warp runs as far ahead of the others as barriers let it, and the
// order of blocks, warps and lanes flips from one batch to the next, so that a missing barrier shows.
#pragma once

#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>

#define EXPECT(condition) ((condition) ? void() : shim::fail(__FILE__, __LINE__, #condition))
#define __device__
#define __global__
#define __launch_bounds__(threads)
#define __shared__ static

using std::min;

struct Dimensions {
    unsigned x, y;
};
inline Dimensions blockDim, blockIdx, threadIdx;

namespace shim {

[[noreturn]] inline void fail(const char* file, int line, const char* condition) {
    std::fprintf(stderr, "%s:%d: the emulator expected %s\n", file, line, condition);
    std::abort();
}

constexpr unsigned LANES = 32, MAX_THREADS = 256;
enum class Wait { Finished, Barrier, Shuffle };

struct Fibre {
    jmp_buf place;
    bool is_started;
    Wait wait;
    // Two in turn, since a lane offers its next value before later lanes have taken the last.
    unsigned offers[2], shuffles;
    alignas(64) char stack[1 << 15];
};

inline Fibre fibres[MAX_THREADS];
inline jmp_buf scheduler;
inline std::function<void()> kernel;

// Jumps are far quicker than `swapcontext`, which makes a system call.
inline void pause(Wait wait) {
    fibres[threadIdx.x].wait = wait;
    if (!_setjmp(fibres[threadIdx.x].place)) _longjmp(scheduler, 1);
}

inline void run_fibre() {
    for (;;) {
        kernel();
        pause(Wait::Finished);
    }
}

[[gnu::noinline]] inline Wait resume(unsigned thread) {
    threadIdx.x = thread;
    if (_setjmp(scheduler)) return fibres[threadIdx.x].wait;
    Fibre& fibre = fibres[thread];
    if (fibre.is_started) _longjmp(fibre.place, 1);
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = {.ss_sp = fibre.stack, .ss_flags = 0, .ss_size = sizeof fibre.stack};
    makecontext(&context, run_fibre, 0);
    fibre.is_started = true;
    setcontext(&context);
    std::abort();
}

inline bool is_backwards;

inline unsigned in_order(unsigned index, unsigned count) { return is_backwards ? count - 1 - index : index; }

// Runs each of `count` members to its next wait, which must be the same for all.
template <class Step>
Wait step_together(unsigned count, Step step) {
    const Wait wait = step(in_order(0, count));
    for (unsigned index = 1; index < count; index++) EXPECT(step(in_order(index, count)) == wait);
    return wait;
}

inline Wait run_warp(unsigned warp) {
    for (;;) {
        const Wait wait = step_together(LANES, [&](unsigned lane) { return resume(warp * LANES + lane); });
        if (wait != Wait::Shuffle) return wait;
    }
}

inline void launch(Dimensions grid, unsigned threads, std::function<void()> body) {
    EXPECT(threads % LANES == 0 && threads <= MAX_THREADS);
    kernel = body;
    blockDim = {threads, 1};
    for (unsigned y = 0; y < grid.y; y++) {
        for (unsigned x = 0; x < grid.x; x++) {
            blockIdx = {in_order(x, grid.x), in_order(y, grid.y)};
            while (step_together(threads / LANES, run_warp) != Wait::Finished) {
            }
        }
    }
}

template <class To, class From>
To reinterpret(From from) {
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
}

}  // namespace shim

inline void __syncthreads() { shim::pause(shim::Wait::Barrier); }

inline unsigned __shfl_up_sync(unsigned mask, unsigned value, unsigned distance) {
    EXPECT(mask == ~0u);
    const unsigned turn = shim::fibres[threadIdx.x].shuffles++ % 2;
    shim::fibres[threadIdx.x].offers[turn] = value;
    shim::pause(shim::Wait::Shuffle);
    return threadIdx.x % shim::LANES < distance ? value : shim::fibres[threadIdx.x - distance].offers[turn];
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    const unsigned long long bytes = (unsigned long long)high << 32 | low;
    const auto byte = [&](unsigned at) {
        return unsigned(bytes >> 8 * (selector >> 4 * at & 7) & 0xff) << 8 * at;
    };
    return byte(0) | byte(1) | byte(2) | byte(3);
}

inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
    return ((unsigned long long)high << 32 | low) << (shift & 31) >> 32;
}

inline int __popc(unsigned word) { return __builtin_popcount(word); }
inline int __clz(int word) { return word == 0 ? 32 : __builtin_clz(word); }
inline float __int_as_float(int bits) { return shim::reinterpret<float>(bits); }
inline double __longlong_as_double(long long bits) { return shim::reinterpret<double>(bits); }
