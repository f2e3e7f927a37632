/* Each thread keeps a diary, outside any lock, and knows how far it may read the others'. It learns that from
 * boards that locks guard, so mostly at second hand. */
#include "base/hash.h"
#include "base/util.h"
#include "dsm/random.h"

enum { BOARDS = 3, MOST_ACTORS = 16, ENTRIES = JOB_SLOWDOWN > 1 ? 20 : 40, ENTRY_STRIDE = 1500 };

typedef struct {
    uint64_t spin_lock, visits;
    unsigned char known[MOST_ACTORS];
    char apart[5000];
} board;

typedef struct {
    board boards[BOARDS];
    uint64_t tickets, written[MOST_ACTORS];
    int32_t sums[1500];
} square;

typedef struct {
    rank_state *rank;
    int number, actors;
    unsigned char *diaries, known[MOST_ACTORS];
    square *square;
    uint64_t ticket_sum;
} actor;

/* The actors' entries are neighbouring bytes. */
static unsigned char *entry_of(const actor *a, int number, int entry)
{
    return a->diaries + entry * ENTRY_STRIDE + number;
}

static unsigned char entry_value(int number, int entry)
{
    return (unsigned char)(1 + hash_mix((uint64_t)number, (uint64_t)entry) % 255);
}

/* The last board has a lock made of atomics. */
static void visit_board(actor *a, uint64_t which)
{
    tutti_dsm *dsm = a->rank->dsm;
    board *b = &a->square->boards[which];
    uint64_t key = hash_mix(a->rank->base->seed, which), mine = 1 + (uint64_t)a->number, found = mine;

    while (which == BOARDS - 1 && found) {
        check_ok(tutti_dsm_compare_swap(dsm, &b->spin_lock, 0, mine, &found));
        if (found)
            clock_sleep(200e-6);
    }
    if (which != BOARDS - 1)
        check_ok(tutti_dsm_lock(dsm, key));
    b->visits++;
    for (int i = 0; i < a->actors; i++)
        b->known[i] = a->known[i] = b->known[i] > a->known[i] ? b->known[i] : a->known[i];
    check_ok(which == BOARDS - 1 ? tutti_dsm_swap(dsm, &b->spin_lock, 0, &found)
                                 : tutti_dsm_unlock(dsm, key));
    check(found == mine);
}

static void use_atomics(actor *a, int other)
{
    tutti_dsm *dsm = a->rank->dsm;
    uint64_t ticket, written;

    check_ok(tutti_dsm_swap(dsm, &a->square->written[a->number], a->known[a->number], NULL));
    check_ok(tutti_dsm_fetch_add(dsm, &a->square->written[other], 0, &written));
    if (written > a->known[other])
        a->known[other] = (unsigned char)written;
    check_ok(tutti_dsm_fetch_add(dsm, &a->square->tickets, 1, &ticket));
    a->ticket_sum += ticket;
}

static void *gossip(void *argument)
{
    actor *a = argument;
    uint64_t state = hash_mix(a->rank->base->seed, (uint64_t)a->number);
    int32_t ones[COUNT_OF(a->square->sums)];

    for (size_t i = 0; i < COUNT_OF(ones); i++)
        ones[i] = (int32_t)i;
    for (int entry = 0; entry < ENTRIES; entry++) {
        *entry_of(a, a->number, entry) = entry_value(a->number, entry);
        a->known[a->number]++;
        visit_board(a, test_random(&state) % BOARDS);
        if (entry % 4 == 0)
            use_atomics(a, (int)(test_random(&state) % (uint64_t)a->actors));
        if (entry % 10 == 0)
            check_ok(tutti_dsm_accumulate(a->rank->dsm, a->square->sums, ones, COUNT_OF(ones), TUTTI_I32,
                                          TUTTI_SUM));
        for (int i = 0; i < a->actors; i++) {
            for (int read = a->known[i] > 3 ? a->known[i] - 3 : 0; read < a->known[i]; read++)
                check_that(*entry_of(a, i, read) == entry_value(i, read), "actor %d misses entry %d of %d",
                           a->number, read, i);
        }
    }
    return NULL;
}

void gossip_at_random(rank_state *self)
{
    unsigned char *diaries = random_alloc(self, ENTRIES * ENTRY_STRIDE, 1);
    square *shared = random_alloc(self, sizeof *shared, 2);
    actor actors[RANDOM_THREADS];
    uint64_t count = (uint64_t)self->size * RANDOM_THREADS, tickets = count * ENTRIES / 4, visits = 0,
             ticket_sum = 0;

    job_note("gossiping");
    for (int i = 0; i < RANDOM_THREADS; i++)
        actors[i] = (actor){self, self->rank * RANDOM_THREADS + i, (int)count, diaries, .square = shared};
    run_threads(gossip, actors, sizeof *actors);
    check_ok(tutti_dsm_barrier(self->dsm));
    for (int i = 0; i < BOARDS; i++)
        visits += shared->boards[i].visits;
    for (int i = 0; i < RANDOM_THREADS; i++)
        ticket_sum += actors[i].ticket_sum;
    check_ok(tutti_allreduce(&ticket_sum, &ticket_sum, 1, TUTTI_U64, TUTTI_SUM, self->base->comm, NULL));
    check(visits == count * ENTRIES && shared->tickets == tickets &&
          ticket_sum == tickets * (tickets - 1) / 2);
    for (size_t i = 0; i < COUNT_OF(shared->sums); i++)
        check((uint64_t)shared->sums[i] == i * count * ENTRIES / 10);
    check_ok(tutti_dsm_free(self->dsm, shared));
    check_ok(tutti_dsm_free(self->dsm, diaries));
}
