/* Khronos' CL_NAME is OCL_NAME here, so that both sets of declarations can be in one file. */
#ifndef DEVICE_OPENCL_CONSTANTS_H
#define DEVICE_OPENCL_CONSTANTS_H

/* X(name, value) */
#define OPENCL_ERRORS(X)                              \
    X(DEVICE_NOT_FOUND, -1)                           \
    X(DEVICE_NOT_AVAILABLE, -2)                       \
    X(COMPILER_NOT_AVAILABLE, -3)                     \
    X(MEM_OBJECT_ALLOCATION_FAILURE, -4)              \
    X(OUT_OF_RESOURCES, -5)                           \
    X(OUT_OF_HOST_MEMORY, -6)                         \
    X(PROFILING_INFO_NOT_AVAILABLE, -7)               \
    X(MEM_COPY_OVERLAP, -8)                           \
    X(BUILD_PROGRAM_FAILURE, -11)                     \
    X(MAP_FAILURE, -12)                               \
    X(MISALIGNED_SUB_BUFFER_OFFSET, -13)              \
    X(EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, -14) \
    X(KERNEL_ARG_INFO_NOT_AVAILABLE, -19)             \
    X(INVALID_VALUE, -30)                             \
    X(INVALID_PLATFORM, -32)                          \
    X(INVALID_DEVICE, -33)                            \
    X(INVALID_CONTEXT, -34)                           \
    X(INVALID_QUEUE_PROPERTIES, -35)                  \
    X(INVALID_COMMAND_QUEUE, -36)                     \
    X(INVALID_HOST_PTR, -37)                          \
    X(INVALID_MEM_OBJECT, -38)                        \
    X(INVALID_BINARY, -42)                            \
    X(INVALID_BUILD_OPTIONS, -43)                     \
    X(INVALID_PROGRAM, -44)                           \
    X(INVALID_PROGRAM_EXECUTABLE, -45)                \
    X(INVALID_KERNEL_NAME, -46)                       \
    X(INVALID_KERNEL_DEFINITION, -47)                 \
    X(INVALID_KERNEL, -48)                            \
    X(INVALID_ARG_INDEX, -49)                         \
    X(INVALID_ARG_VALUE, -50)                         \
    X(INVALID_ARG_SIZE, -51)                          \
    X(INVALID_KERNEL_ARGS, -52)                       \
    X(INVALID_WORK_DIMENSION, -53)                    \
    X(INVALID_WORK_GROUP_SIZE, -54)                   \
    X(INVALID_WORK_ITEM_SIZE, -55)                    \
    X(INVALID_GLOBAL_OFFSET, -56)                     \
    X(INVALID_EVENT_WAIT_LIST, -57)                   \
    X(INVALID_EVENT, -58)                             \
    X(INVALID_OPERATION, -59)                         \
    X(INVALID_BUFFER_SIZE, -61)                       \
    X(INVALID_GLOBAL_WORK_SIZE, -63)                  \
    X(PLATFORM_NOT_FOUND_KHR, -1001)

#define OPENCL_CONSTANTS(X)                              \
    X(SUCCESS, 0)                                        \
    X(QUEUED, 0x3)                                       \
    X(COMPLETE, 0x0)                                     \
    X(PLATFORM_VERSION, 0x0901)                          \
    X(PLATFORM_NAME, 0x0902)                             \
    X(PLATFORM_VENDOR, 0x0903)                           \
    X(DEVICE_TYPE_CPU, 2)                                \
    X(DEVICE_TYPE_GPU, 4)                                \
    X(DEVICE_TYPE_ACCELERATOR, 8)                        \
    X(DEVICE_TYPE, 0x1000)                               \
    X(DEVICE_MAX_COMPUTE_UNITS, 0x1002)                  \
    X(DEVICE_MAX_WORK_GROUP_SIZE, 0x1004)                \
    X(DEVICE_MAX_WORK_ITEM_SIZES, 0x1005)                \
    X(DEVICE_MAX_CLOCK_FREQUENCY, 0x100C)                \
    X(DEVICE_ADDRESS_BITS, 0x100D)                       \
    X(DEVICE_MAX_MEM_ALLOC_SIZE, 0x1010)                 \
    X(DEVICE_MAX_PARAMETER_SIZE, 0x1017)                 \
    X(DEVICE_MEM_BASE_ADDR_ALIGN, 0x1019)                \
    X(DEVICE_SINGLE_FP_CONFIG, 0x101B)                   \
    X(DEVICE_GLOBAL_MEM_SIZE, 0x101F)                    \
    X(DEVICE_MAX_CONSTANT_BUFFER_SIZE, 0x1020)           \
    X(DEVICE_LOCAL_MEM_SIZE, 0x1023)                     \
    X(DEVICE_ENDIAN_LITTLE, 0x1026)                      \
    X(DEVICE_AVAILABLE, 0x1027)                          \
    X(DEVICE_COMPILER_AVAILABLE, 0x1028)                 \
    X(DEVICE_NAME, 0x102B)                               \
    X(DEVICE_VENDOR, 0x102C)                             \
    X(DRIVER_VERSION, 0x102D)                            \
    X(DEVICE_PROFILE, 0x102E)                            \
    X(DEVICE_VERSION, 0x102F)                            \
    X(DEVICE_EXTENSIONS, 0x1030)                         \
    X(DEVICE_PLATFORM, 0x1031)                           \
    X(DEVICE_DOUBLE_FP_CONFIG, 0x1032)                   \
    X(DEVICE_HOST_UNIFIED_MEMORY, 0x1035)                \
    X(DEVICE_PARENT_DEVICE, 0x1042)                      \
    X(DEVICE_UUID_KHR, 0x106A)                           \
    X(FP_DENORM, 1)                                      \
    X(FP_INF_NAN, 2)                                     \
    X(FP_ROUND_TO_NEAREST, 4)                            \
    X(FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, 128)             \
    X(CONTEXT_DEVICES, 0x1081)                           \
    X(CONTEXT_PLATFORM, 0x1084)                          \
    X(QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 1)            \
    X(QUEUE_PROFILING_ENABLE, 2)                         \
    X(QUEUE_CONTEXT, 0x1090)                             \
    X(QUEUE_DEVICE, 0x1091)                              \
    X(QUEUE_PROPERTIES, 0x1093)                          \
    X(MEM_READ_WRITE, 1)                                 \
    X(MEM_WRITE_ONLY, 2)                                 \
    X(MEM_READ_ONLY, 4)                                  \
    X(MEM_USE_HOST_PTR, 8)                               \
    X(MEM_ALLOC_HOST_PTR, 16)                            \
    X(MEM_COPY_HOST_PTR, 32)                             \
    X(MEM_OBJECT_BUFFER, 0x10F0)                         \
    X(MEM_TYPE, 0x1100)                                  \
    X(MEM_FLAGS, 0x1101)                                 \
    X(MEM_SIZE, 0x1102)                                  \
    X(MEM_CONTEXT, 0x1106)                               \
    X(MEM_ASSOCIATED_MEMOBJECT, 0x1107)                  \
    X(MEM_OFFSET, 0x1108)                                \
    X(MAP_READ, 1)                                       \
    X(MAP_WRITE, 2)                                      \
    X(BUFFER_CREATE_TYPE_REGION, 0x1220)                 \
    X(PROGRAM_NUM_DEVICES, 0x1162)                       \
    X(PROGRAM_DEVICES, 0x1163)                           \
    X(PROGRAM_BINARY_SIZES, 0x1165)                      \
    X(PROGRAM_BINARIES, 0x1166)                          \
    X(PROGRAM_NUM_KERNELS, 0x1167)                       \
    X(PROGRAM_KERNEL_NAMES, 0x1168)                      \
    X(PROGRAM_BUILD_LOG, 0x1183)                         \
    X(KERNEL_NUM_ARGS, 0x1191)                           \
    X(KERNEL_ARG_ADDRESS_QUALIFIER, 0x1196)              \
    X(KERNEL_ARG_TYPE_NAME, 0x1198)                      \
    X(KERNEL_ARG_TYPE_QUALIFIER, 0x1199)                 \
    X(KERNEL_ARG_NAME, 0x119A)                           \
    X(KERNEL_ARG_ADDRESS_GLOBAL, 0x119B)                 \
    X(KERNEL_ARG_ADDRESS_LOCAL, 0x119C)                  \
    X(KERNEL_ARG_ADDRESS_CONSTANT, 0x119D)               \
    X(KERNEL_ARG_ADDRESS_PRIVATE, 0x119E)                \
    X(KERNEL_ARG_TYPE_CONST, 1)                          \
    X(KERNEL_WORK_GROUP_SIZE, 0x11B0)                    \
    X(KERNEL_COMPILE_WORK_GROUP_SIZE, 0x11B1)            \
    X(KERNEL_LOCAL_MEM_SIZE, 0x11B2)                     \
    X(KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE, 0x11B3) \
    X(EVENT_COMMAND_EXECUTION_STATUS, 0x11D3)            \
    X(PROFILING_COMMAND_START, 0x1282)                   \
    X(PROFILING_COMMAND_END, 0x1283)

enum {
#define X(name, value) OCL_##name = (value),
    OPENCL_ERRORS(X) OPENCL_CONSTANTS(X)
#undef X
};

#endif
