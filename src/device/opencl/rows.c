#include "device/opencl/rows.h"

#include "device/opencl/unit.h"

typedef struct {
    char *address;
    size_t pitch;
    opencl_place place; /* without a buffer for host memory */
} rows_end;

static rows_end end_at(const void *address, size_t pitch)
{
    rows_end end = {.address = (char *)address, .pitch = pitch};

    if (!buffer_place_find(address, &end.place))
        end.place = (opencl_place){0};
    return end;
}

static ocl_result queue_line(ocl_queue queue, const rows_end *to, const rows_end *from, size_t row,
                             size_t bytes)
{
    size_t to_skip = row * to->pitch, to_at = to->place.offset + to_skip;
    size_t from_skip = row * from->pitch, from_at = from->place.offset + from_skip;

    if (!from->place.buffer)
        return opencl_driver.write(queue, to->place.buffer, false, to_at, bytes, from->address + from_skip, 0,
                                   NULL, NULL);
    if (!to->place.buffer)
        return opencl_driver.read(queue, from->place.buffer, false, from_at, bytes, to->address + to_skip, 0,
                                  NULL, NULL);
    return opencl_driver.copy(queue, from->place.buffer, to->place.buffer, from_at, to_at, bytes, 0, NULL,
                              NULL);
}

static ocl_result queue_rectangle(ocl_queue queue, const rows_end *to, const rows_end *from, size_t bytes,
                                  size_t rows)
{
    size_t to_at[] = {to->place.offset % to->pitch, to->place.offset / to->pitch, 0};
    size_t from_at[] = {from->place.offset % from->pitch, from->place.offset / from->pitch, 0};
    size_t region[] = {bytes, rows, 1};

    if (!from->place.buffer)
        return opencl_driver.write_rectangle(queue, to->place.buffer, false, to_at, from_at, region,
                                             to->pitch, 0, from->pitch, 0, from->address, 0, NULL, NULL);
    if (!to->place.buffer)
        return opencl_driver.read_rectangle(queue, from->place.buffer, false, from_at, to_at, region,
                                            from->pitch, 0, to->pitch, 0, to->address, 0, NULL, NULL);
    return opencl_driver.copy_rectangle(queue, from->place.buffer, to->place.buffer, from_at, to_at, region,
                                        from->pitch, 0, to->pitch, 0, 0, NULL, NULL);
}

/* Some drivers want room in the buffer for the gap after the last row too. */
static bool ends_early(const rows_end *end, size_t rows)
{
    return end->place.buffer && end->place.offset + rows * end->pitch > end->place.bytes;
}

static ocl_result queue_rows(ocl_queue queue, const rows_end *to, const rows_end *from, size_t bytes,
                             size_t rows)
{
    if (rows == 1 || (to->pitch == bytes && from->pitch == bytes))
        return queue_line(queue, to, from, 0, bytes * rows);
    bool last_apart = ends_early(to, rows) || ends_early(from, rows);
    ocl_result result = queue_rectangle(queue, to, from, bytes, rows - last_apart);
    return result || !last_apart ? result : queue_line(queue, to, from, rows - 1, bytes);
}

tutti_status opencl_copy_rows(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t bytes,
                              size_t rows, tutti_stream *stream)
{
    rows_end target = end_at(to, to_pitch), source = end_at(from, from_pitch);
    ocl_result result = queue_rows(stream->native, &target, &source, bytes, rows);

    return opencl_status(stream->device, result ? result : opencl_driver.flush(stream->native),
                         "queue a copy");
}
