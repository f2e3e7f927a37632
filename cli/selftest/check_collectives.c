/* The section "collectives": every form of every call, on all ranks and then among kin. */
#include "base/types.h"
#include "comm/comm.h"
#include "comm/route.h"
#include "device/backend.h"
#include "device/vendor_library.h"
#include "selftest/trial.h"

/* Elements of a block: few, and enough for a vendor's library to be worth its while. */
#define FEW ((size_t)1003)
#define MANY ((size_t)17011)

static bool has_blocks(collective kind)
{
    return blocks_per_rank(collective_table[kind].input) || blocks_per_rank(collective_table[kind].output);
}

enum { FORM_COUNT = 2 * COLLECTIVE_BARRIER };

/* Makes `spec` form `index` of FORM_COUNT, if there is one and it suits. The roots take turns. */
static bool take_form(trial_spec *spec, int index)
{
    spec->kind = (collective)(index / 2);
    spec->unequal = index % 2;
    spec->root++;
    return (!spec->unequal || has_blocks(spec->kind)) &&
           (!spec->in_place || collective_table[spec->kind].in_place);
}

static void run_forms(trial_spec spec, bool equal, bool unequal)
{
    for (int form = 0; form < FORM_COUNT; form++) {
        if (take_form(&spec, form) && (spec.unequal ? unequal : equal))
            trial_run(spec);
    }
}

static void equal_blocks(tutti_comm *comm)
{
    static const size_t counts[] = {0, 1, FEW, MANY};

    for (int i = 0; i < (int)ARRAY_LENGTH(counts); i++)
        run_forms((trial_spec){comm, .count = counts[i], .root = i}, true, false);
}

void check_collectives_equal(void)
{
    on_world_and_kin(equal_blocks);
}

static void unequal_blocks(tutti_comm *comm)
{
    run_forms((trial_spec){comm, .dtype = TUTTI_U8, .count = 2}, false, true);
    run_forms((trial_spec){comm, .dtype = TUTTI_BF16, .count = FEW, .packed = true, .root = 1}, false, true);
    run_forms((trial_spec){comm, .count = MANY, .root = 2}, false, true);
}

void check_collectives_unequal(void)
{
    on_world_and_kin(unequal_blocks);
}

/* The three collectives that reduce take turns. */
static void run_types(tutti_comm *comm, size_t count)
{
    int turn = 0;

    for (tutti_dtype dtype = TUTTI_I8; dtype < (int)DTYPE_COUNT; dtype++) {
        for (tutti_op op = 0; op < (int)OP_COUNT; op++) {
            static const collective kinds[] = {COLLECTIVE_ALLREDUCE, COLLECTIVE_REDUCE,
                                               COLLECTIVE_REDUCE_SCATTER};
            if (!op_suits(op, dtype))
                continue;
            turn++;
            trial_run((trial_spec){comm, op == TUTTI_SUM ? COLLECTIVE_ALLREDUCE : kinds[turn % 3],
                                   .dtype = dtype, .op = op, .count = count, .root = turn / 3});
        }
    }
}

static void all_types(tutti_comm *comm)
{
    run_types(comm, 263);
}

void check_collectives_types(void)
{
    on_world_and_kin(all_types);
}

static void in_place(tutti_comm *comm)
{
    run_forms((trial_spec){comm, .dtype = TUTTI_F16, .count = 5, .in_place = true}, true, true);
    run_forms((trial_spec){comm, .count = MANY, .in_place = true, .root = 1}, true, true);
}

void check_collectives_in_place(void)
{
    on_world_and_kin(in_place);
}

static void unaligned(tutti_comm *comm)
{
    size_t rank = (size_t)tutti_comm_rank(comm);
    trial_spec spec = {comm, .dtype = TUTTI_F64, .count = FEW, .from_skew = 1 + rank % 7,
                       .into_skew = rank % 5};

    run_forms(spec, true, true);
    spec.count = MANY / 2;
    run_forms(spec, true, false);
}

void check_collectives_unaligned(void)
{
    on_world_and_kin(unaligned);
}

static void mixed_memory(tutti_comm *comm)
{
    int rank = tutti_comm_rank(comm);
    trial_spec spec = {comm, .from = MEMORY_HOST, .into = MEMORY_HOST, .count = FEW};

    run_forms(spec, true, false);
    for (int form = 0, turn = 0; form < FORM_COUNT; form++) {
        if (!take_form(&spec, form))
            continue;
        spec.count = spec.unequal ? FEW : MANY;
        spec.from = (memory_kind)((rank + turn) % MEMORY_KINDS);
        spec.into = (memory_kind)((rank / 2 + turn++ / 2) % MEMORY_KINDS);
        trial_run(spec);
    }
}

void check_collectives_memory(void)
{
    on_world_and_kin(mixed_memory);
}

/* One rank is late at a time, so that the others' calls must wait for its stream too. */
static void on_streams(tutti_comm *comm)
{
    trial_spec spec = {comm, .stream = new_stream(self.device)};
    delay late, busy;

    delay_open(&late, DELAY_HOST, self.device);
    delay_open(&busy, DELAY_COPIES, self.device);
    for (int form = 0, turn = 0; form < FORM_COUNT; form++) {
        if (!take_form(&spec, form))
            continue;
        int seat = (tutti_comm_rank(comm) + turn) % tutti_comm_size(comm);
        spec.count = turn++ % 3 ? FEW : MANY;
        trial_run_between(spec, seat == 0 ? &late : seat == 1 ? &busy : NULL);
    }
    /* A stream whose handle the program has taken may have to work in another way. */
    (void)tutti_stream_native(spec.stream);
    trial_run_between((trial_spec){comm, COLLECTIVE_ALLREDUCE, .count = MANY, .stream = spec.stream}, &busy);
    tutti_stream_destroy(spec.stream);
    delay_close(&busy);
    delay_close(&late);
}

void check_collectives_streams(void)
{
    on_world_and_kin(on_streams);
}

/* A rank's larger buffer is longer than all of its scratch memory. */
static void many_rounds(tutti_comm *comm)
{
    size_t whole = (MIB + MIB / 8) / sizeof(float) + 1, block = whole / (size_t)tutti_comm_size(comm) + 1;

    trial_run((trial_spec){comm, COLLECTIVE_ALLREDUCE, .count = whole, .in_place = true});
    trial_run((trial_spec){comm, COLLECTIVE_BROADCAST, .count = whole, .root = 1});
    trial_run((trial_spec){comm, COLLECTIVE_REDUCE_SCATTER, .dtype = TUTTI_BF16, .op = TUTTI_AVG,
                           .count = 2 * block});
    trial_run((trial_spec){comm, COLLECTIVE_ALLGATHER, .count = block});
    trial_run((trial_spec){comm, COLLECTIVE_ALLTOALL, .unequal = true, .count = 2 * block});
}

void check_collectives_rounds(void)
{
    on_new_terms((comm_terms){.scratch = "1M"}, many_rounds);
}

static void large(tutti_comm *comm)
{
    trial_run((trial_spec){comm, COLLECTIVE_ALLREDUCE, .count = self.place.most_bytes / sizeof(float),
                           .in_place = true});
}

void check_collectives_large(void)
{
    on_world_and_kin(large);
}

static void common_reductions(tutti_comm *comm)
{
    static const tutti_dtype dtypes[] = {TUTTI_F32, TUTTI_F16, TUTTI_F64, TUTTI_I32};

    for (int i = 0; i < (int)ARRAY_LENGTH(dtypes); i++) {
        for (collective kind = 0; collective_table[kind].reduces; kind++)
            trial_run((trial_spec){comm, kind, .dtype = dtypes[i], .op = i == 1 ? TUTTI_AVG : TUTTI_SUM,
                                   .count = 4 * MANY / tutti_dtype_size(dtypes[i]), .root = i,
                                   .in_place = i == 3});
    }
}

void check_collectives_any_order(void)
{
    on_new_terms((comm_terms){.order = "any"}, common_reductions);
}

/* The public interface does not say whether there is such a library, since calls go on without it. */
static bool vendor_can_serve(void)
{
    const vendor_library *vendor = self.device->backend->vendor;
    const char *version;

    step("loading the vendor's library");
    if (!vendor)
        absent("%s has no vendor's library", self.info.name);
    else if (vendor->load(vendor, &version) != TUTTI_OK)
        absent("%s", tutti_last_error());
    else if (self.place.kin < 0 || !self.place.kin_have_own_cards)
        absent("%s needs two ranks with a card each", vendor->name);
    else
        return true;
    return false;
}

static void note_if_unused(const tutti_comm *comm)
{
    const vendor_engine *engine = comm->collectives->vendor;

    if (!engine || !engine->joined)
        absent("%s was given no call, since two ranks' cards have the same identity",
               self.device->backend->vendor->name);
}

/* Under TUTTI_ENGINE=vendor the library takes every size, and its failure to start is an error. A forced
 * algorithm would keep calls from it. */
void check_collectives_vendor(void)
{
    bool serves = vendor_can_serve();

    for (int any = 0; any < 2; any++) {
        tutti_comm *all =
            join((comm_terms){.engine = "vendor", .order = any ? "any" : "canonical", .algorithm = "auto"});
        tutti_comm *own = split_kin(all, serves);
        if (own) {
            run_forms((trial_spec){own, .count = 3}, true, !any);
            run_forms((trial_spec){own, .count = FEW, .in_place = true, .root = 1}, true, false);
            if (any)
                run_types(own, 263);
            else
                common_reductions(own);
            note_if_unused(own);
            REQUIRE(tutti_comm_destroy(own));
        }
        REQUIRE(tutti_comm_destroy(all));
    }
}
