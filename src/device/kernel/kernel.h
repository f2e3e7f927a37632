/* What a back end provides in order to run kernel source, and what it is given. */
#ifndef DEVICE_KERNEL_KERNEL_H
#define DEVICE_KERNEL_KERNEL_H

#include "base/text.h"
#include "device/backend.h"
#include "device/kernel/manifest.h"
#include "device/kernel/source.h"

enum { MOST_PARAMETERS = 128 };

/* The group of a row that is cut on a CPU. On a GPU it is larger. */
enum { CPU_CUT_GROUP = 32 };

/* A source, compiled for a device. Programs and their kernels last as long as it is open. */
typedef struct kernel_program {
    device_listener listener;
    tutti_device *device;
    kernel_code code;
    char *manifest;
    void *native;          /* the back end's */
    tutti_kernel *kernels; /* those asked for so far */
    pthread_mutex_t lock;  /* for loading it and its kernels */
    struct kernel_program *next;
} kernel_program;

struct tutti_kernel {
    tutti_device *device; /* where it runs, which for the CPU is not where it was compiled */
    kernel_program *program;
    manifest_entry entry;
    size_t parameter_count;
    manifest_entry *parameters;
    bool sees_groups, sees_range; /* whether it may notice how its items are grouped, or their number */
    tutti_kernel *next;

    /* Set by the back end. */
    size_t required_group[3]; /* zeros for any */
    bool can_cut;             /* whether the last group of a row may be cut short */
    size_t most_group_items, most_group[3], most_local_bytes;
    void *native;
    tutti_kernel *_Atomic variant; /* a second form, compiled when a launch first needs it */
    pthread_mutex_t lock;
};

/* A launch that has been checked. Unused dimensions are 1. */
typedef struct {
    unsigned dimensions;
    size_t items[3];
    size_t group[3]; /* divides the items, but for group[0] where the kernel can be cut */
    const tutti_arg *args;
    size_t arg_count;
} kernel_call;

struct kernel_ops {
    /* Says whether the device runs the language, and gives the device whose back end compiles for it. */
    tutti_status (*check)(tutti_device *device, tutti_language language, tutti_device **compiler);

    /* Names all that a binary depends on, apart from the code. */
    void (*recipe)(const tutti_device *device, text *out);

    /* The caller frees `binary`. The back end may also load the program, by setting program->native. */
    tutti_status (*compile)(kernel_program *program, FILE *manifest, void **binary, size_t *bytes);
    tutti_status (*load)(kernel_program *program, const void *binary, size_t bytes);
    tutti_status (*prepare)(tutti_kernel *kernel);

    /* For a back end whose devices can close. */
    void (*unload)(kernel_program *program);

    /* Checks the pointers first. With a null stream it also waits. */
    tutti_status (*launch)(tutti_kernel *kernel, const kernel_call *call, tutti_stream *stream);

    /* Optional. */
    tutti_status (*symbol)(const kernel_program *program, const char *symbol, void **pointer, size_t *bytes);
};

extern const kernel_ops cpu_kernel_ops, cuda_kernel_ops, opencl_kernel_ops;

/* Gives a kernel of `code`, which it copies, from memory, the disk or the compiler. Unlike the public
 * calls it takes no reference to the device. */
tutti_status kernel_find(tutti_device *device, const kernel_code *code, const char *name,
                         tutti_kernel **kernel);

/* Sets sees_groups and sees_range. In doubt they are true. */
void kernel_inspect(tutti_kernel *kernel);

/* Describes the refusal of a pointer that the kernel's device can't reach. */
tutti_status kernel_refuse_pointer(const tutti_kernel *kernel, size_t index, const void *pointer);

/* Describes a failed compilation. */
tutti_status kernel_refuse_code(const kernel_code *code, const char *device_name, const char *log);

#endif
