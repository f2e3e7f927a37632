#include "plan/shape.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/util.h"
#include "plan/fault.h"

struct tutti_result {
    plan_shape *shape;
    tutti_status status;
    int rank;
    size_t term_count, term_capacity;
    size_t rank_start; /* the first term of the rank in hand */
    size_t outputs;    /* of the ranks before it */
};

#define STATED "the stated result: "

void tutti_result_blocks(tutti_result *result, int inputs, int outputs)
{
    if (result->status)
        return;
    if (inputs < 0 || outputs < 0 || inputs > SHAPE_MAX_BLOCKS || outputs > SHAPE_MAX_BLOCKS)
        result->status = plan_fault(OUT_OF_BOUNDS STATED "rank %d has %d input and %d output blocks; each "
                                                         "number must be from 0 to %d",
                                    result->rank, inputs, outputs, SHAPE_MAX_BLOCKS);
    else if (result->term_count > result->rank_start)
        result->status =
            plan_fault(OUT_OF_BOUNDS STATED "rank %d gives its blocks' numbers after a term", result->rank);
    result->shape->ranks[result->rank] = (shape_rank){.blocks = {inputs, outputs}};
}

static tutti_status add_term(tutti_result *result, shape_term term)
{
    plan_shape *shape = result->shape;
    int outputs = shape->ranks[result->rank].blocks[PLAN_OUTPUT];

    if (term.block < 0 || term.block >= outputs)
        return plan_fault(OUT_OF_BOUNDS STATED "rank %d names its output block %d, but has only %d",
                          result->rank, term.block, outputs);
    if (term.from_rank < 0 || term.from_rank >= shape->size)
        return plan_fault(OUT_OF_BOUNDS STATED "rank %d names rank %d, but the ranks go from 0 to %d",
                          result->rank, term.from_rank, shape->size - 1);
    if (result->term_count == SHAPE_MAX_ITEMS)
        return plan_fault(STATED "it has more than %d terms", SHAPE_MAX_ITEMS);
    if (result->term_count == result->term_capacity) {
        shape_term *grown = realloc(shape->terms, 2 * result->term_capacity * sizeof *grown);
        if (!grown)
            return error_no_memory("a stated result");
        shape->terms = grown;
        result->term_capacity *= 2;
    }
    shape->terms[result->term_count++] = term;
    return TUTTI_OK;
}

void tutti_result_add(tutti_result *result, int block, int from_rank, int from_block)
{
    if (!result->status)
        result->status = add_term(result, (shape_term){block, from_rank, from_block});
}

static int compare_terms(const void *left, const void *right)
{
    const shape_term *a = left, *b = right;

    if (a->block != b->block)
        return a->block - b->block;
    if (a->from_rank != b->from_rank)
        return a->from_rank - b->from_rank;
    return (a->from_block > b->from_block) - (a->from_block < b->from_block);
}

/* Sorts the rank's terms, and notes where each of its blocks' begin. */
static tutti_status close_rank(tutti_result *result)
{
    plan_shape *shape = result->shape;
    shape_rank *own = &shape->ranks[result->rank];
    size_t outputs = (size_t)own->blocks[PLAN_OUTPUT], at = result->rank_start;

    if (result->outputs + outputs > SHAPE_MAX_ITEMS)
        return plan_fault(STATED "it has more than %d output blocks", SHAPE_MAX_ITEMS);
    uint32_t *grown = realloc(shape->first_term, (result->outputs + outputs + 1) * sizeof *grown);
    if (!grown)
        return error_no_memory("a stated result");
    shape->first_term = grown;
    qsort(shape->terms + at, result->term_count - at, sizeof *shape->terms, compare_terms);
    own->first_output = (uint32_t)result->outputs;
    for (size_t block = 0; block <= outputs; block++) {
        while (at < result->term_count && (size_t)shape->terms[at].block < block)
            at++;
        shape->first_term[result->outputs + block] = (uint32_t)at;
    }
    result->outputs += outputs;
    result->rank_start = result->term_count;
    return TUTTI_OK;
}

/* Once every rank's number of blocks is known. */
static tutti_status survey_block(plan_shape *shape, int rank, int block)
{
    const shape_term *terms;
    uint32_t count = shape_terms(shape, rank, block, &terms);

    shape->reduces |= count > 1;
    shape->digest = hash_mix(shape->digest, count);
    for (const shape_term *term = terms; term < terms + count; term++) {
        int inputs = shape->ranks[term->from_rank].blocks[PLAN_INPUT];
        if (term->from_block < 0 || term->from_block >= inputs)
            return plan_fault(OUT_OF_BOUNDS STATED
                              "rank %d names input block %d of rank %d, which has only %d",
                              rank, term->from_block, term->from_rank, inputs);
        if (term > terms && !compare_terms(term, term - 1))
            return plan_fault(WRONG_RESULT STATED
                              "rank %d's output block %d has input block %d of rank %d twice",
                              rank, block, term->from_block, term->from_rank);
        shape->digest = hash_mix(shape->digest, (uint64_t)term->from_rank << 32 | (uint32_t)term->from_block);
    }
    return TUTTI_OK;
}

static tutti_status state_all(tutti_result *result, tutti_result_fn state, void *context)
{
    plan_shape *shape = result->shape;
    const tutti_plan_call call = {sizeof call, TUTTI_OPERATOR, shape->size, shape->root, NULL, context};

    for (; result->rank < shape->size; result->rank++) {
        tutti_result_blocks(result, 1, 1);
        state(result, &call, result->rank);
        TRY(result->status);
        TRY(close_rank(result));
    }
    for (int rank = 0; rank < shape->size; rank++) {
        const int *blocks = shape->ranks[rank].blocks;
        for (int buffer = PLAN_INPUT; buffer <= PLAN_OUTPUT; buffer++) {
            shape->most_blocks[buffer] =
                blocks[buffer] > shape->most_blocks[buffer] ? blocks[buffer] : shape->most_blocks[buffer];
            shape->digest = hash_mix(shape->digest, (uint64_t)blocks[buffer]);
        }
        for (int block = 0; block < blocks[PLAN_OUTPUT]; block++)
            TRY(survey_block(shape, rank, block));
    }
    return TUTTI_OK;
}

tutti_status shape_create(tutti_result_fn state, void *context, int size, int root, plan_shape **created)
{
    plan_shape *shape = calloc(1, sizeof *shape);
    tutti_result result = {.shape = shape, .term_capacity = 64};

    if (!shape)
        return error_no_memory("a stated result");
    *shape = (plan_shape){.size = size,
                          .root = root,
                          .ranks = calloc((size_t)size, sizeof *shape->ranks),
                          .terms = calloc(result.term_capacity, sizeof *shape->terms)};
    tutti_status status = shape->ranks && shape->terms ? state_all(&result, state, context)
                                                       : error_no_memory("a stated result");
    if (status)
        shape_destroy(shape);
    else
        *created = shape;
    return status;
}

void shape_destroy(plan_shape *shape)
{
    free(shape->terms);
    free(shape->first_term);
    free(shape->ranks);
    free(shape);
}
