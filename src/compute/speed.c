#include "compute/speed.h"

#include <math.h>
#include <string.h>

#include "base/util.h"
#include "compute/engine.h"
#include "device/device.h"

/* In bytes a second. Only their proportions to each other and to the guesses below matter. */
#define COPY_SPEED 16e9
#define HOST_MEMORY_SPEED 30e9
#define CARD_MEMORY_SPEED 500e9

/* Thinner or shorter work says more about memory and latency than about arithmetic. */
#define TELLING_SIDE 256
#define TELLING_SECONDS 1e-3

typedef struct {
    tutti_device_info likeness;
    tutti_dtype dtype;
    double flops;
} record;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static record records[32];
static size_t records_made;

static double guess_flops(const tutti_device *device, tutti_dtype dtype)
{
    bool wide = dtype == TUTTI_F64 || dtype == TUTTI_COMPLEX_F64;
    double per_unit = device->info.is_gpu ? 60e9 : 3e9;

    if (device->info.kind == TUTTI_DEVICE_CPU)
        per_unit = 50e9;
    else if (device->info.kind == TUTTI_DEVICE_CUDA)
        per_unit = tutti_dtype_size(dtype) == 2 ? 2000e9 : 300e9;
    return per_unit * fmax(device->info.compute_units, 1) / (wide ? 2 : 1);
}

static record *find_record(const tutti_device *device, tutti_dtype dtype)
{
    for (size_t i = 0; i < size_min(records_made, ARRAY_LENGTH(records)); i++) {
        const tutti_device_info *like = &records[i].likeness;
        if (records[i].dtype == dtype && like->kind == device->info.kind &&
            like->compute_units == device->info.compute_units && !strcmp(like->model, device->info.model))
            return &records[i];
    }
    return NULL;
}

double speed_estimate(const tutti_device *device, const product *p)
{
    tutti_dtype dtype = p->matrices[MATRIX_A].dtype;
    double moving = 0;

    pthread_mutex_lock(&lock);
    const record *known = find_record(device, dtype);
    double flops = known ? known->flops : guess_flops(device, dtype);
    pthread_mutex_unlock(&lock);
    for (int i = 0; i < MATRIX_COUNT; i++) {
        const matrix *x = &p->matrices[i];
        double in_place = device->info.is_gpu ? CARD_MEMORY_SPEED : HOST_MEMORY_SPEED;
        moving += (double)matrix_bytes(x) / (engine_copy_bytes(device, x) ? COPY_SPEED : in_place);
    }
    return fmax(moving, (double)p->m * (double)p->n * product_element_flops(p) / flops);
}

void speed_note(const tutti_device *device, const product *p, double elements, double seconds)
{
    tutti_dtype dtype = p->matrices[MATRIX_A].dtype;

    if (size_min(p->k, size_min(p->m, p->n)) < TELLING_SIDE || seconds < TELLING_SECONDS)
        return;
    pthread_mutex_lock(&lock);
    record *known = find_record(device, dtype);
    if (!known) {
        known = &records[records_made++ % ARRAY_LENGTH(records)];
        *known = (record){device->info, dtype, guess_flops(device, dtype)};
    }

    /* A run that compiled kernels, or met other work, must not keep the device out of all later ones. */
    known->flops = fmax(elements * product_element_flops(p) / seconds, known->flops / 2);
    pthread_mutex_unlock(&lock);
}
