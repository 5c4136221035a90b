/* The part of Foundation and Metal that the driver uses, declared for C and called through the Objective-C runtime.
 *
 * What a selector that begins with "new" returns is the caller's to release. Any other object lasts until the
 * thread's pool is popped, so every entry to the driver that sends a message pushes one. */
#ifndef TENON_METAL_APPLE_H
#define TENON_METAL_APPLE_H

#include <stddef.h>
#include <tenon/plugin.h>

/* After Tenon's headers, in which `id` is a name like any other. */
#include <objc/message.h>
#include <objc/runtime.h>

typedef unsigned long NSUInteger;
typedef long NSInteger;

typedef struct NSRange {
    NSUInteger location, length;
} NSRange;

typedef struct MTLSize {
    NSUInteger width, height, depth;
} MTLSize;

enum {
    MTLCommandBufferErrorOutOfMemory = 8,
    MTLCommandBufferStatusCompleted = 4,
    MTLCommandBufferStatusError = 5,
    MTLDataTypeUInt = 33,
    MTLGPUFamilyApple7 = 1007,
    MTLGPUFamilyMetal3 = 5001,
    MTLLanguageVersion3_0 = 0x30000,
    MTLPipelineOptionNone = 0,
    MTLResourceHazardTrackingModeTracked = 0x200,
    MTLResourceStorageModeShared = 0,
    MTLResourceUsageRead = 1,
    MTLResourceUsageWrite = 2,
};

/* X(name, selector, result, the types of its arguments...), under the receiver's class or protocol. */
#define MESSAGES(X)                                                                                                \
    /* NSObject */                                                                                                 \
    X(create, "new", id)                                                                                           \
    X(retain, "retain", id)                                                                                        \
    X(release, "release", void)                                                                                    \
    /* NSArray */                                                                                                  \
    X(count, "count", NSUInteger)                                                                                  \
    X(object_at, "objectAtIndex:", id, NSUInteger)                                                                 \
    /* NSString */                                                                                                 \
    X(string_with, "stringWithUTF8String:", id, const char *)                                                      \
    X(utf8, "UTF8String", const char *)                                                                            \
    /* NSError */                                                                                                  \
    X(code, "code", NSInteger)                                                                                     \
    X(description, "localizedDescription", id)                                                                     \
    /* NSProcessInfo */                                                                                            \
    X(process_info, "processInfo", id)                                                                             \
    X(system_version, "operatingSystemVersionString", id)                                                          \
    /* MTLDevice */                                                                                                \
    X(device_name, "name", id)                                                                                     \
    X(supports_family, "supportsFamily:", BOOL, NSInteger)                                                         \
    X(working_set, "recommendedMaxWorkingSetSize", uint64_t)                                                       \
    X(allocated, "currentAllocatedSize", NSUInteger)                                                               \
    X(largest_buffer, "maxBufferLength", NSUInteger)                                                               \
    X(most_shared, "maxThreadgroupMemoryLength", NSUInteger)                                                       \
    X(new_queue, "newCommandQueueWithMaxCommandBufferCount:", id, NSUInteger)                                      \
    X(new_buffer, "newBufferWithLength:options:", id, NSUInteger, NSUInteger)                                      \
    X(new_library, "newLibraryWithSource:options:error:", id, id, id, id *)                                        \
    X(new_pipeline, "newComputePipelineStateWithDescriptor:options:reflection:error:", id, id, NSUInteger, id *,   \
      id *)                                                                                                        \
    /* MTLBuffer */                                                                                                \
    X(contents, "contents", void *)                                                                                \
    X(gpu_address, "gpuAddress", uint64_t)                                                                         \
    /* MTLCompileOptions */                                                                                        \
    X(set_fast_math, "setFastMathEnabled:", void, BOOL)                                                            \
    X(set_language, "setLanguageVersion:", void, NSUInteger)                                                       \
    /* MTLFunctionConstantValues */                                                                                \
    X(set_constant, "setConstantValue:type:atIndex:", void, const void *, NSUInteger, NSUInteger)                  \
    /* MTLLibrary */                                                                                               \
    X(new_function, "newFunctionWithName:constantValues:error:", id, id, id, id *)                                 \
    /* MTLComputePipelineDescriptor */                                                                             \
    X(set_function, "setComputeFunction:", void, id)                                                               \
    X(set_most_threads, "setMaxTotalThreadsPerThreadgroup:", void, NSUInteger)                                     \
    /* MTLComputePipelineState */                                                                                  \
    X(most_threads, "maxTotalThreadsPerThreadgroup", NSUInteger)                                                   \
    X(simd_width, "threadExecutionWidth", NSUInteger)                                                              \
    /* MTLCommandQueue */                                                                                          \
    X(command_buffer, "commandBuffer", id)                                                                         \
    /* MTLCommandBuffer */                                                                                         \
    X(compute_encoder, "computeCommandEncoder", id)                                                                \
    X(blit_encoder, "blitCommandEncoder", id)                                                                      \
    X(commit, "commit", void)                                                                                      \
    X(wait, "waitUntilCompleted", void)                                                                            \
    X(status, "status", NSUInteger)                                                                                \
    X(error, "error", id)                                                                                          \
    X(end_time, "GPUEndTime", double)                                                                              \
    /* MTLCommandEncoder */                                                                                        \
    X(end_encoding, "endEncoding", void)                                                                           \
    /* MTLComputeCommandEncoder */                                                                                 \
    X(use_resources, "useResources:count:usage:", void, const id *, NSUInteger, NSUInteger)                        \
    X(set_pipeline, "setComputePipelineState:", void, id)                                                          \
    X(set_bytes, "setBytes:length:atIndex:", void, const void *, NSUInteger, NSUInteger)                           \
    X(dispatch, "dispatchThreadgroups:threadsPerThreadgroup:", void, MTLSize, MTLSize)                             \
    /* MTLBlitCommandEncoder */                                                                                    \
    X(copy, "copyFromBuffer:sourceOffset:toBuffer:destinationOffset:size:", void, id, NSUInteger, id, NSUInteger,  \
      NSUInteger)                                                                                                  \
    X(fill, "fillBuffer:range:value:", void, id, NSRange, uint8_t)

#define MESSAGE_TYPE(name, selector, result, ...) typedef result name##_method(id, SEL, ##__VA_ARGS__);
MESSAGES(MESSAGE_TYPE)

#define MESSAGE_SELECTOR(name, ...) SEL name;
typedef struct apple_runtime {
    void (*send)(void);
    struct {
        MESSAGES(MESSAGE_SELECTOR)
    } selectors;
} apple_runtime;

extern apple_runtime apple;

/* objc_msgSend() has to be called with the method's own type. A message to nil does nothing, and gives zero. */
#define SEND(receiver, name, ...) ((name##_method *)apple.send)(receiver, apple.selectors.name, ##__VA_ARGS__)
#define CLASS(name) ((id)objc_getClass(#name))

/* What @autoreleasepool compiles to. */
void *objc_autoreleasePoolPush(void);
void objc_autoreleasePoolPop(void *pool);

/* The caller releases the array. */
id MTLCopyAllDevices(void);

/* Before any message, from any thread. */
void start_runtime(void);

/* Of an NSString, or "" for nil. */
const char *text_of(id string);

/* Adds what an NSError says, if there is one. */
void append_cause(tn_error *error, id cause);

#endif
