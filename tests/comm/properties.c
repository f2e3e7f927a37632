#include "properties.h"

#include <string.h>

#include "algorithm/algorithm.h"
#include "base/types.h"
#include "comm/comm.h"
#include "device/device.h"

static size_t draw(driver *d, size_t bound)
{
    check(bound > 0);
    return test_random(&d->common) % bound;
}

static size_t draw_count(driver *d, int size, size_t most)
{
    static const size_t primes[] = {2,   3,    5,    7,     13,    31,     61,     127,
                                    257, 1021, 4099, 16381, 65537, 262147, 1048573};
    size_t power = (size_t)1 << draw(d, (size_t)log2_up(most + 1)), count;

    switch (draw(d, 8)) {
    case 0:
        return draw(d, 2);
    case 1:
    case 2:
        count = primes[draw(d, COUNT_OF(primes))];
        break;
    case 3:
    case 4:
        count = power - 1 + draw(d, 3);
        break;
    case 5:
        count = power * (size_t)size - 1;
        count += draw(d, 3);
        break;
    default:
        count = power + draw(d, power);
    }
    return count <= most + 1 ? count : draw_count(d, size, most);
}

static size_t most_count(const trial *t, int size, size_t bytes)
{
    return size_max(1,
                    bytes / tutti_dtype_size(t->dtype) / (trial_may_be_unequal(t->kind) ? (size_t)size : 1));
}

trial draw_trial(driver *d, collective kind, int size, size_t most_bytes)
{
    trial t = {.kind = kind, .seed = test_random(&d->common)};

    do {
        t.dtype = (tutti_dtype)(1 + draw(d, DTYPE_COUNT - 1));
        t.op = collective_table[kind].reduces ? (tutti_op)draw(d, OP_COUNT) : TUTTI_SUM;
    } while (!op_suits(t.op, t.dtype));
    /* Only sums of floats show the order, so they get more than their share. */
    if (collective_table[kind].reduces && (d->frugal || draw(d, 3) == 0)) {
        t.dtype = draw(d, 2) ? TUTTI_F32 : TUTTI_BF16;
        t.op = t.dtype == TUTTI_F32 ? TUTTI_SUM : TUTTI_AVG;
    }
    t.unequal = trial_may_be_unequal(kind) && draw(d, 2);
    t.root = collective_table[kind].rooted || kind == COLLECTIVE_SEND ? (int)draw(d, (size_t)size) : 0;
    t.count = draw_count(d, size, most_count(&t, size, most_bytes));
    return t;
}

void try_collective(driver *d, collective kind, int trials, size_t most_bytes)
{
    for (int i = 0; i < trials; i++)
        driver_submit(d, draw_trial(d, kind, d->size, most_bytes));
}

void try_all_collectives(driver *d, int trials_each, size_t most_bytes)
{
    for (int i = 0; i < trials_each * COLLECTIVE_COUNT; i++)
        try_collective(d, (collective)(i % COLLECTIVE_COUNT), 1, most_bytes);
}

static trial draw_large(driver *d, collective kind, size_t bytes)
{
    trial t = draw_trial(d, kind, d->size, bytes);

    t.count = most_count(&t, d->size, bytes) + 1 + draw(d, 1000);
    return t;
}

void try_large(driver *d, size_t bytes)
{
    for (collective kind = 0; kind < COLLECTIVE_COUNT; kind++)
        driver_submit(d, draw_large(d, kind, bytes));
}

void try_small_counts(driver *d, size_t most)
{
    for (collective kind = 0; kind < COLLECTIVE_COUNT; kind++) {
        for (size_t count = 0; count <= most; count++) {
            trial t = draw_trial(d, kind, d->size, 1);
            t.count = count;
            driver_submit(d, t);
        }
    }
}

void try_types_and_ops(driver *d, collective kind, int share, int shares, size_t most_bytes)
{
    int pairs = 0;

    for (tutti_dtype dtype = TUTTI_I8; (int)dtype < DTYPE_COUNT; dtype++) {
        for (tutti_op op = TUTTI_SUM; (int)op < OP_COUNT; op++) {
            if (!op_suits(op, dtype) || pairs++ % shares != share)
                continue;
            for (int i = 0; i < 3; i++) {
                trial t = draw_trial(d, kind, d->size, most_bytes);
                t.dtype = dtype;
                t.op = op;
                t.count = i == 0 ? 521 : draw_count(d, d->size, most_count(&t, d->size, most_bytes));
                driver_submit(d, t);
            }
        }
    }
}

static int gather_through(const void *send, void *recv, size_t bytes, void *comm)
{
    return (int)tutti_allgather(send, recv, bytes, TUTTI_U8, comm, NULL);
}

tutti_status join_again(tutti_comm *comm, tutti_config config, tutti_comm **again)
{
    config.size = sizeof config;
    config.device = tutti_comm_device(comm)->info.name;
    return tutti_init_with_allgather(tutti_comm_rank(comm), tutti_comm_size(comm), gather_through, comm,
                                     &config, again);
}

static void force(const driver *d, const char *name, tutti_comm **forced)
{
    tutti_config config = {.size = sizeof config, .name = name, .algorithm = name};
    const char *devices[JOB_MAX_RANKS];

    for (int i = 0; i < d->driven; i++)
        devices[i] = d->rigs[i].device->info.name;
    check_ok(d->driven == 1 ? join_again(d->comms[0], config, forced)
                            : tutti_init_all(d->driven, devices, &config, forced));
}

static void try_algorithm(driver *d, const algorithm *which, int trials_each, size_t most_bytes)
{
    for (collective kind = 0; kind < COLLECTIVE_SEND; kind++) {
        if (!which->forms[kind].build)
            continue;
        for (int i = 0; i < trials_each; i++) {
            trial t = i == 0 ? draw_large(d, kind, most_bytes) : draw_trial(d, kind, d->size, most_bytes);
            t.exact = which->forms[kind].any_order;
            /* Even exact complex products differ, in the sign of a zero. */
            if (t.exact && t.op == TUTTI_PROD && dtype_table[t.dtype].family == FAMILY_COMPLEX)
                t.op = TUTTI_SUM;
            driver_submit(d, t);
        }
        driver_flush(d);
        check(!strcmp(comm_latest_algorithm(d->comms[0]), which->name));
    }
}

void try_algorithms(driver *d, int trials_each, size_t most_bytes)
{
    tutti_comm *plain[JOB_MAX_RANKS], *forced[JOB_MAX_RANKS];

    driver_flush(d);
    memcpy((void *)plain, (void *)d->comms, sizeof plain);
    for (int i = 0; i < algorithm_count; i++) {
        force(d, algorithm_table[i]->name, forced);
        for (int rank = 0; rank < d->driven; rank++)
            d->comms[rank] = forced[rank];
        driver_begin(d, d->frugal ? algorithm_table[i]->name : NULL, d->manner);
        try_algorithm(d, algorithm_table[i], trials_each, most_bytes);
        for (int rank = 0; rank < d->driven; rank++)
            check_ok(tutti_comm_destroy(forced[rank]));
        memcpy((void *)d->comms, (void *)plain, sizeof plain);
    }
}
