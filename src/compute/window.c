#include "compute/window.h"

#include <stdlib.h>

/* Fewer columns than this make a product too thin to be worth using in place. */
enum { LEAST_HOME_COLUMNS = 32 };

/* The block as ranges that start a pitch apart: its columns, or one range where gaps would save no page. */
static size_t count_strips(const matrix *block, size_t *bytes)
{
    bool apart = matrix_pitch(block) - matrix_column_bytes(block) >= 2 * PAGE_BYTES;

    *bytes = apart ? matrix_column_bytes(block) : matrix_span_bytes(block);
    return apart ? block->columns : 1;
}

tutti_status window_locate(const tutti_dsm *dsm, const matrix *block, region **found)
{
    *found = NULL;
    return block->columns ? region_locate(dsm->node, block->data, matrix_span_bytes(block), found) : TUTTI_OK;
}

/* Null where plain addresses are all that it takes. */
static region *guarded_region(const tutti_dsm *dsm, const matrix *block)
{
    region *r = block->columns ? region_find(dsm->node, block->data) : NULL;

    return r && r->guarded ? r : NULL;
}

/* A card can't load a complex number that is aligned only as its parts are, so those count as elsewhere. */
static bool is_on_own_device(const tutti_dsm *dsm, const region *r, const matrix *block)
{
    page_run run = pages_of(r, block->data, matrix_span_bytes(block));

    return (uintptr_t)block->data % tutti_dtype_size(block->dtype) == 0 && home_is_device(r, dsm->rank) &&
           home_of(r, run.first) == dsm->rank && (dsm->size == 1 || run.end <= block_end(r, run.first));
}

bool window_is_far(const tutti_dsm *dsm, const matrix *block)
{
    const region *r = guarded_region(dsm, block);

    return r && !is_on_own_device(dsm, r, block) &&
           has_pages_away(r, pages_of(r, block->data, matrix_span_bytes(block)));
}

size_t window_columns(const tutti_dsm *dsm, const matrix *block)
{
    const region *r = guarded_region(dsm, block);
    size_t pitch = matrix_pitch(block);

    if (!r || !home_is_device(r, dsm->rank) || is_on_own_device(dsm, r, block))
        return block->columns;
    for (size_t index = 0;; index++) {
        page_run own = region_block(r, dsm->rank, index);
        if (run_bytes(own) / LEAST_HOME_COLUMNS < pitch)
            return block->columns;
        const char *start = page_address(r, own.first), *end = page_address(r, own.end);
        if (start > block->data)
            return size_min(divide_up((size_t)(start - block->data), pitch), block->columns);
        const char *first_end = block->data + matrix_column_bytes(block);
        if (first_end <= end)
            return size_min((size_t)(end - first_end) / pitch + 1, block->columns);
    }
}

tutti_status window_prefetch(tutti_dsm *dsm, const matrix *block)
{
    if (!window_is_far(dsm, block))
        return TUTTI_OK;
    size_t bytes, strips = count_strips(block, &bytes);
    for (size_t j = 0; j < strips; j++)
        TRY(tutti_dsm_prefetch(dsm, matrix_at(block, 0, j), bytes));
    return TUTTI_OK;
}

static tutti_status hold_strips(tutti_dsm *dsm, region *r, bool writes, window *w)
{
    size_t bytes = matrix_span_bytes(&w->block);
    bool away = has_pages_away(r, pages_of(r, w->block.data, bytes));
    size_t strips = away ? count_strips(&w->block, &bytes) : 1;

    w->holds = (hold **)malloc(size_max(strips, 1) * sizeof(hold *));
    if (!w->holds)
        return error_no_memory("a block of a matrix");
    for (; w->hold_count < strips; w->hold_count++)
        TRY(hold_take(dsm, r, pages_of(r, matrix_at(&w->block, 0, w->hold_count), bytes),
                      writes ? HOLD_WRITE : HOLD_READ, &w->holds[w->hold_count]));
    return TUTTI_OK;
}

tutti_status window_open(tutti_dsm *dsm, const matrix *block, bool writes, window *opened)
{
    region *r = guarded_region(dsm, block);

    *opened = (window){.block = *block};
    if (!r)
        return TUTTI_OK;
    if (is_on_own_device(dsm, r, block)) {
        tutti_status status =
            tutti_dsm_view_open(dsm, block->data, matrix_span_bytes(block),
                                writes ? TUTTI_READ_WRITE : TUTTI_READ, dsm->device, NULL, &opened->view);
        if (!status) {
            opened->block.data = opened->view;
            opened->block.memory = dsm->device;
        }
        /* No view may overlap C's, but the blocks of one matrix interleave. Those go through the cache. */
        if (status != TUTTI_ERR_ARGUMENT)
            return status;
    }
    return hold_strips(dsm, r, writes, opened);
}

tutti_status window_close(tutti_dsm *dsm, window *w, tutti_status status)
{
    saved_error failure = {0};

    error_save(&failure, status);
    if (w->view)
        error_save(&failure, tutti_dsm_view_close(dsm, w->view, NULL));
    for (size_t i = 0; i < w->hold_count; i++)
        hold_end(w->holds[i], NULL);
    free((void *)w->holds);
    return error_restore(&failure);
}
