/* Reads DLPack's capsules. They are never marked as used, so dropping one frees its tensor. */
#include "array.h"

enum { DL_CPU = 1, DL_CUDA = 2, DL_CUDA_HOST = 3, DL_CUDA_MANAGED = 13 };
enum { DL_INT, DL_UINT, DL_FLOAT, DL_BFLOAT = 4, DL_COMPLEX, DL_BOOL, DL_E4M3FN = 10, DL_E5M2 = 12 };
enum { DL_READ_ONLY = 1, DL_COPIED = 2 };

_Static_assert(sizeof(Py_ssize_t) == sizeof(int64_t), "DLPack's shapes serve as they are");

/* What a legacy capsule starts with. */
typedef struct {
    char *data;
    int32_t device_type, device_id, dimensions;
    uint8_t code, bits;
    uint16_t lanes;
    const Py_ssize_t *shape, *strides;
    uint64_t byte_offset;
} dl_tensor;

typedef struct {
    uint32_t major, minor;
    void *manager, *deleter;
    uint64_t flags;
    dl_tensor tensor;
} dl_versioned;

static tutti_dtype type_of(const dl_tensor *t)
{
    static const char kinds[] = {[DL_INT] = 'i', [DL_UINT] = 'u', [DL_FLOAT] = 'f', [DL_COMPLEX] = 'c'};
    static const struct {
        uint8_t code, bits;
        tutti_dtype dtype;
    } others[] = {{DL_BFLOAT, 16, TUTTI_BF16},
                  {DL_BOOL, 8, TUTTI_U8},
                  {DL_E4M3FN, 8, TUTTI_F8E4M3},
                  {DL_E5M2, 8, TUTTI_F8E5M2}};

    if (t->lanes != 1 || t->bits % 8)
        return TUTTI_DTYPE_NONE;
    for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
        if (t->code == others[i].code && t->bits == others[i].bits)
            return others[i].dtype;
    }
    return t->code < sizeof kinds ? array_sized_type(kinds[t->code], t->bits / 8U) : TUTTI_DTYPE_NONE;
}

static bool read_tensor(array *a, const dl_tensor *t, const char *name)
{
    a->data = (void *)((uintptr_t)t->data + t->byte_offset);
    a->dimensions = t->dimensions;
    a->shape = t->shape;
    a->dtype = type_of(t);
    a->boolean = t->code == DL_BOOL;
    a->on_card = t->device_type == DL_CUDA || t->device_type == DL_CUDA_MANAGED;
    if (!a->on_card && t->device_type != DL_CPU && t->device_type != DL_CUDA_HOST)
        return REFUSE("`%s` is on a device of DLPack's type %d, which is neither the CPU nor CUDA", name,
                      t->device_type);
    if (!a->dtype)
        return REFUSE("`%s` has DLPack's type %d, of %d x %d bits, which is none of Tutti's types", name,
                      t->code, t->lanes, t->bits);
    return array_measure(a, t->strides, 1, name);
}

bool dlpack_read(array *a, const char *name)
{
    a->read_only = false;
    if (PyCapsule_IsValid(a->capsule, "dltensor"))
        return read_tensor(a, PyCapsule_GetPointer(a->capsule, "dltensor"), name);
    if (!PyCapsule_IsValid(a->capsule, "dltensor_versioned"))
        return REFUSE("`%s`.__dlpack__() gave no unused DLPack capsule", name);
    const dl_versioned *v = PyCapsule_GetPointer(a->capsule, "dltensor_versioned");
    if (v->major != 1)
        return REFUSE("`%s` has version %u.%u of DLPack, but Tutti reads version 1", name, v->major,
                      v->minor);
    /* What is written to a copy is lost. */
    a->read_only = v->flags & (DL_READ_ONLY | DL_COPIED);
    return read_tensor(a, &v->tensor, name);
}
