// A stand-in for NVIDIA's driver, for tests. It has two devices and runs the kernels on the host.
//
// It is as unforgiving as the driver's documentation allows: queued work runs only when somebody waits
// for it, new memory holds rubbish, the host cannot read device memory, and a broken rule aborts.
// NVIDIA's own header supplies the signatures and the names of the symbols.

#include <cuda.h>
#include <sys/mman.h>

#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "shim.hpp"

#include "decode.cu"

// What tests set and read. `emulator.py` has the same layout.
struct Controls {
    uint64_t driver_version = 12010, capability = 9, capacity = 4ull << 30;
    // Calls until one fails, counting those that allocate, queue or wait; 0 for never.
    uint64_t calls_to_failure;
    uint64_t device_bytes, peak_device_bytes, pinned_bytes, allocations;
    uint64_t uploaded_bytes, batches, most_busy_streams, doubts, tasks[CCSDS + 1];
};
Controls emulator_controls;

struct CUctx_st {
    int ordinal;
};

struct CUstream_st {
    CUcontext context;
    std::deque<std::function<void()>> queue;
};

struct CUmod_st {
    CUcontext context;
    std::string ptx;
};

struct CUfunc_st {
    CUcontext context;
    void (*kernel)(Batch);
};

namespace {

constexpr size_t PAGE = 1 << 16;

struct Allocation {
    size_t bytes;
    // Null for page-locked host memory.
    CUcontext context;
    char* mapping;
    size_t mapped_bytes;
};

Controls& controls = emulator_controls;
std::mutex mutex;
bool is_started;
CUctx_st contexts[] = {{0}, {1}};
thread_local std::vector<CUcontext> current;
std::map<uintptr_t, Allocation> allocations;
std::set<CUstream> streams;

const std::map<std::string, void (*)(Batch)> KERNELS = {
    {"sum_groups", sum_groups},
    {"scan_groups", scan_groups},
    {"locate_groups", locate_groups},
    {"unpack_groups", unpack_groups},
    {"scan_differences", scan_differences},
    {"integrate", integrate},
    {"find_blocks", find_blocks},
    {"read_blocks", read_blocks},
    {"predict", predict},
    {"place", place},
};

#define STARTED                        \
    const std::lock_guard lock(mutex); \
    if (!is_started) return CUDA_ERROR_NOT_INITIALIZED
#define IN_CONTEXT \
    STARTED;       \
    if (current.empty()) return CUDA_ERROR_INVALID_CONTEXT
#define FALLIBLE \
    IN_CONTEXT;  \
    if (controls.calls_to_failure > 0 && --controls.calls_to_failure == 0) return CUDA_ERROR_UNKNOWN

const Allocation* find(uintptr_t address, size_t bytes) {
    auto after = allocations.upper_bound(address);
    if (after == allocations.begin()) return nullptr;
    const auto& [start, allocation] = *--after;
    return address + bytes <= start + allocation.bytes ? &allocation : nullptr;
}

// Lets the emulator at device memory for as long as it lives.
struct Access {
    std::set<const Allocation*> opened;
    CUcontext context;

    explicit Access(CUcontext context) : context(context) {}

    char* operator()(uintptr_t address, size_t bytes) {
        const Allocation* allocation = find(address, bytes);
        EXPECT(allocation && allocation->context == context);
        if (opened.insert(allocation).second)
            mprotect(allocation->mapping, allocation->mapped_bytes, PROT_READ | PROT_WRITE);
        return reinterpret_cast<char*>(address);
    }

    ~Access() {
        for (const Allocation* allocation : opened)
            mprotect(allocation->mapping, allocation->mapped_bytes, PROT_NONE);
    }
};

// From other memory, a copy would not be asynchronous.
void expect_pinned(const void* host, size_t bytes) {
    const Allocation* allocation = find(uintptr_t(host), bytes);
    EXPECT(allocation && !allocation->context);
}

uintptr_t allocate(size_t bytes, CUcontext context) {
    // It ends as near to a page that nobody may touch as its alignment allows.
    const size_t aligned = (bytes + 255) / 256 * 256, mapped = (bytes + PAGE - 1) / PAGE * PAGE;
    char* mapping =
        static_cast<char*>(mmap(nullptr, mapped + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    EXPECT(mapping != MAP_FAILED);
    mprotect(mapping, mapped, PROT_READ | PROT_WRITE);
    std::memset(mapping, 0xcd, mapped);
    if (context) mprotect(mapping, mapped, PROT_NONE);
    const uintptr_t start = uintptr_t(mapping) + mapped - aligned;
    allocations[start] = {bytes, context, mapping, mapped};
    (context ? controls.device_bytes : controls.pinned_bytes) += bytes;
    controls.peak_device_bytes = std::max(controls.peak_device_bytes, controls.device_bytes);
    controls.allocations++;
    return start;
}

CUresult deallocate(uintptr_t start, CUcontext context) {
    EXPECT(allocations.count(start) && allocations[start].context == context);
    const Allocation allocation = allocations.extract(start).mapped();
    munmap(allocation.mapping, allocation.mapped_bytes + PAGE);
    (context ? controls.device_bytes : controls.pinned_bytes) -= allocation.bytes;
    return CUDA_SUCCESS;
}

CUresult enqueue(CUstream stream, std::function<void()> work) {
    EXPECT(streams.count(stream) && stream->context == current.back());
    stream->queue.push_back(work);
    const uint64_t busy =
        std::count_if(streams.begin(), streams.end(), [](CUstream it) { return !it->queue.empty(); });
    controls.most_busy_streams = std::max(controls.most_busy_streams, busy);
    return CUDA_SUCCESS;
}

void drain(CUstream stream) {
    for (; !stream->queue.empty(); stream->queue.pop_front()) stream->queue.front()();
}

// Opens exactly the allocations that a batch names, and checks that its regions lie inside them.
void run_kernel(CUfunction function, Dimensions grid, unsigned threads, Batch batch) {
    Access access(function->context);
    access(uintptr_t(batch.tasks), grid.y * sizeof(Task));
    access(uintptr_t(batch.doubts), grid.y * sizeof(u32));
    for (const Task& task : std::vector(batch.tasks, batch.tasks + grid.y)) {
        const Placement& order = task.placement;
        for (Region region : {task.data, order.picked_rows, order.picked_columns, order.bitmap, order.ranks,
                              task.ccsds.interval_starts}) {
            if (region.length > 0) access(uintptr_t(batch.input + region.start), 4ull * region.length);
        }
        for (Region region : {task.integers, task.complex.group_tiles, task.complex.group_table,
                              task.complex.value_tiles, task.ccsds.block_starts}) {
            if (region.length > 0) access(uintptr_t(batch.scratch + region.start), 4ull * region.length);
        }
        access(task.out, order.outputs * (task.is_double ? 8ull : 4ull));
        if (function->kernel == place) {
            controls.tasks[task.kind]++;
            controls.doubts += task.doubt;
        }
    }
    shim::launch(grid, threads, [&] { function->kernel(batch); });
    if (function->kernel == place) {
        controls.batches++;
        shim::is_backwards = !shim::is_backwards;
    }
}

}  // namespace

CUresult cuGetErrorString(CUresult, const char** text) {
    *text = "an emulated failure";
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
    *version = controls.driver_version;
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
    const std::lock_guard lock(mutex);
    EXPECT(flags == 0);
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
    is_started = !visible || *visible;
    return is_started ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDeviceGetCount(int* count) {
    STARTED;
    *count = std::size(contexts);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
    STARTED;
    *device = ordinal;
    return size_t(ordinal) < std::size(contexts) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char* name, int length, CUdevice) {
    STARTED;
    std::snprintf(name, length, "Emulated GPU");
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) {
    STARTED;
    *bytes = controls.capacity;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
    STARTED;
    EXPECT(attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ||
           attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? controls.capability : 0;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
    STARTED;
    *context = &contexts[device];
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    STARTED;
    current.push_back(context);
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
    IN_CONTEXT;
    *context = current.back();
    current.pop_back();
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
    IN_CONTEXT;
    *device = current.back()->ordinal;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
    IN_CONTEXT;
    for (CUstream stream : streams) {
        if (stream->context == current.back()) drain(stream);
    }
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
    FALLIBLE;
    *module = new CUmod_st{current.back(), static_cast<const char*>(image)};
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
    IN_CONTEXT;
    if (module->ptx.find(std::string(".entry ") + name + "(") == std::string::npos)
        return CUDA_ERROR_NOT_FOUND;
    *function = new CUfunc_st{module->context, KERNELS.at(name)};
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
    FALLIBLE;
    if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
    if (bytes > controls.capacity || controls.device_bytes + bytes > controls.capacity)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *address = allocate(bytes, current.back());
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
    IN_CONTEXT;
    return deallocate(address, current.back());
}

CUresult cuMemHostAlloc(void** address, size_t bytes, unsigned flags) {
    FALLIBLE;
    EXPECT(bytes > 0 && flags == 0);
    *address = reinterpret_cast<void*>(allocate(bytes, nullptr));
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* address) {
    IN_CONTEXT;
    return deallocate(uintptr_t(address), nullptr);
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
    STARTED;
    EXPECT(attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
    const Allocation* allocation = find(address, 1);
    if (!allocation || !allocation->context) return CUDA_ERROR_INVALID_VALUE;
    *static_cast<int*>(value) = allocation->context->ordinal;
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
    FALLIBLE;
    EXPECT(flags == CU_STREAM_NON_BLOCKING);
    streams.insert(*stream = new CUstream_st{current.back(), {}});
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
    IN_CONTEXT;
    EXPECT(streams.erase(stream) && stream->queue.empty());
    delete stream;
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    if (stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD) return CUDA_SUCCESS;
    {
        IN_CONTEXT;
        EXPECT(streams.count(stream));
        drain(stream);
    }
    FALLIBLE;
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
    FALLIBLE;
    controls.uploaded_bytes += bytes;
    return enqueue(stream, [=] {
        expect_pinned(from, bytes);
        std::memcpy(Access(stream->context)(to, bytes), from, bytes);
    });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
    FALLIBLE;
    return enqueue(stream, [=] {
        expect_pinned(to, bytes);
        std::memcpy(to, Access(stream->context)(from, bytes), bytes);
    });
}

// It waits for nothing, since every stream is a non-blocking one.
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
    FALLIBLE;
    std::memcpy(to, Access(current.back())(from, bytes), bytes);
    return CUDA_SUCCESS;
}

// This and the next are for tests and benchmarks that play another library.
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
    FALLIBLE;
    std::memcpy(Access(current.back())(to, bytes), from, bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
    FALLIBLE;
    return enqueue(stream, [=] { std::memset(Access(stream->context)(to, bytes), value, bytes); });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned threads, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** parameters, void** extra) {
    FALLIBLE;
    EXPECT(function->context == current.back() && grid_x > 0 && grid_x <= INT32_MAX && grid_y > 0 &&
           grid_y <= 65535);
    EXPECT(grid_z == 1 && block_y == 1 && block_z == 1 && shared_bytes == 0 && !extra);
    const Batch batch = *static_cast<Batch*>(parameters[0]);
    return enqueue(stream, [=] { run_kernel(function, {grid_x, grid_y}, threads, batch); });
}
