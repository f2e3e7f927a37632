#include "engine/host.h"

#include "device/cpu/float_mode.h"
#include "device/device.h"

#define ALWAYS_INLINE inline __attribute__((always_inline))

enum { MOST_TILED = 16 };

typedef struct {
    const recipe_op *op;
    size_t count;
} tiled_op;

void host_engine_close(host_engine *engine)
{
    bounce_close(&engine->bounce);
}

static ALWAYS_INLINE char *frame_of(const host_engine *e, size_t round)
{
    const host_recipe *recipe = e->recipe;

    return e->channel->scratch + recipe->ring_offset +
           ((e->rounds + round) & (recipe->depth - 1)) * recipe->frame_bytes;
}

/* A signal's value stands for the whole history of calls, so a rank that differs is never heard, and a frame
 * needs no clearing. */
static ALWAYS_INLINE uint64_t token_of(const host_engine *e, size_t round)
{
    return e->channel->chain + round;
}

static bool await_rounds(host_engine *e, uint64_t needed, blocker *blocked)
{
    channel *ch = e->channel;
    uint64_t least = UINT64_MAX;

    for (int member = 0; member < ch->size; member++) {
        const _Atomic uint64_t *word = &ch->ends[member].rounds;
        uint64_t rounds = atomic_load_explicit(word, memory_order_acquire);
        if (rounds < needed) {
            *blocked =
                (blocker){.channel = ch, .call = ch->call, .member = member, .word = word, .seen = rounds};
            return false;
        }
        least = size_min(least, rounds);
    }
    e->rounds_everywhere = least;
    return true;
}

/* A frame is free once every member has finished the last round that could have had it. */
static ALWAYS_INLINE bool frame_free(host_engine *e, size_t round, blocker *blocked)
{
    uint64_t number = e->rounds + round + 1, depth = e->recipe->depth;

    return LIKELY(e->rounds_everywhere + depth >= number) || await_rounds(e, number - depth, blocked);
}

/* Resumes at e->wait, and leaves that at 0 when all have come. */
static ALWAYS_INLINE bool signals_came(host_engine *e, const program_stage *stage, size_t round,
                                       blocker *blocked)
{
    const recipe_signal *signals = &e->recipe->signals[stage->first_signal];
    const char *frame = frame_of(e, round);
    uint64_t token = token_of(e, round);

    for (uint32_t i = e->wait; i < stage->waits; i++) {
        const _Atomic uint64_t *word = (const _Atomic uint64_t *)(frame + signals[i].offset);
        uint64_t seen = atomic_load_explicit(word, memory_order_acquire);
        if (seen != token) {
            e->wait = i;
            *blocked = (blocker){.channel = e->channel,
                                 .call = e->channel->call,
                                 .member = signals[i].member,
                                 .word = word,
                                 .seen = seen};
            return false;
        }
    }
    e->wait = 0;
    return true;
}

static ALWAYS_INLINE void raise_signals(const host_engine *e, const program_stage *stage, size_t round)
{
    const recipe_signal *signals = &e->recipe->signals[stage->first_signal + stage->waits];
    char *frame = frame_of(e, round);
    uint64_t token = token_of(e, round);

    for (uint32_t i = 0; i < stage->signals; i++)
        atomic_store_explicit((_Atomic uint64_t *)(frame + signals[i].offset), token, memory_order_release);
}

static ALWAYS_INLINE void find_bases(const host_engine *e, size_t round, uintptr_t bases[3])
{
    const host_recipe *recipe = e->recipe;
    size_t window = round * recipe->window * recipe->element_bytes;

    for (int buffer = PLAN_INPUT; buffer <= PLAN_OUTPUT; buffer++)
        bases[buffer] = recipe->staged[buffer] ? (uintptr_t)e->bounce.memory
                                               : (uintptr_t)e->request->buffers[buffer] + window;
    bases[PLAN_SCRATCH] = (uintptr_t)frame_of(e, round);
}

/* Returns how many elements the op has in this round. */
static ALWAYS_INLINE size_t aim(const host_recipe *recipe, const recipe_op *op, size_t round,
                                const uintptr_t bases[3])
{
    for (uint32_t i = op->first_place; i < op->first_place + op->places; i++)
        recipe->pointers[i] = (void *)(bases[recipe->places[i].base] + recipe->places[i].offset);
    return span_within(op->length, round * recipe->window, recipe->piece);
}

static ALWAYS_INLINE void run_ops(const host_engine *e, const program_stage *stage, size_t round)
{
    const host_recipe *recipe = e->recipe;
    uintptr_t bases[3];

    find_bases(e, round, bases);
    for (const recipe_op *op = &recipe->ops[stage->first_op], *end = op + stage->ops; op < end; op++) {
        size_t count = aim(recipe, op, round, bases);
        if (count)
            op->run(&op->shape, &recipe->pointers[op->first_place], 0, count);
    }
}

static ALWAYS_INLINE void finish_round(host_engine *e, size_t round)
{
    atomic_store_explicit(&e->channel->own->rounds, e->rounds + round + 1, memory_order_release);
    if (e->recipe->hears_all && !e->recipe->overlapped)
        e->rounds_everywhere = size_max(e->rounds_everywhere, e->rounds + round);
}

/* Takes the next frame's lines away from their last readers while this round's signal is under way. */
static ALWAYS_INLINE void warm_next_frame(const host_engine *e, size_t round)
{
    const char *frame = frame_of(e, round + 1) + (size_t)e->channel->self * e->channel->scratch_bytes;

    for (size_t offset = 0; offset < e->recipe->warm_bytes; offset += CACHE_LINE) {
#if defined(__x86_64__)
        __asm__ volatile("prefetchw %0" : : "m"(frame[offset]));
#else
        __builtin_prefetch(frame + offset, 1);
#endif
    }
}

/* Called before a round for the input, and after it for the output. False if the team has failed. */
static bool stage_window(host_engine *e, plan_buffer buffer)
{
    size_t window = e->recipe->window;
    tutti_status status = bounce_open(&e->bounce, e->device, device_cpu(), e->tuning.bounce_bytes);

    if (!status && e->recipe->staged[buffer])
        status = bounce_move(&e->bounce, e->request, e->channel, buffer, e->beat * window, window);
    if (status)
        channel_fail(e->channel, status);
    return !status;
}

static void trace_stage(const host_engine *e, uint32_t level, size_t round)
{
    char words[64];
    text details = text_start(words, sizeof words);

    if (e->recipe->overlapped)
        text_add(&details, "levels 0-%u of rounds up to %zu", level, round);
    else
        text_add(&details, "level %u of round %zu", level, round);
    trace_begin(e->track, "copy and reduce", words);
}

static ALWAYS_INLINE run_result run_in_turn(host_engine *e, blocker *blocked)
{
    const host_recipe *recipe = e->recipe;
    run_result stuck = RUN_BLOCKED;

    for (; e->beat < recipe->rounds; e->beat++) {
        size_t round = e->beat;
        if (!e->beat_begun) {
            if (!frame_free(e, round, blocked))
                return stuck;
            if (UNLIKELY(recipe->staged[PLAN_INPUT] | recipe->staged[PLAN_OUTPUT]) &&
                !stage_window(e, PLAN_INPUT))
                return RUN_FAILED;
            e->beat_begun = true;
        }
        for (; e->stage < recipe->stage_count; e->stage++) {
            const program_stage *stage = &recipe->stages[e->stage];
            if (!signals_came(e, stage, round, blocked))
                return stuck;
            if (UNLIKELY(e->track.lane))
                trace_stage(e, stage->level, round);
            run_ops(e, stage, round);
            raise_signals(e, stage, round);
            team_notify(e->channel->team);
            if (UNLIKELY(e->track.lane))
                trace_end(e->track);
            if (e->stage == 0)
                warm_next_frame(e, round);
            stuck = RUN_MOVED;
        }
        finish_round(e, round);
        team_notify(e->channel->team);
        if (UNLIKELY(recipe->staged[PLAN_OUTPUT]) && !stage_window(e, PLAN_OUTPUT))
            return RUN_FAILED;
        e->stage = 0;
        e->beat_begun = false;
    }
    return RUN_DONE;
}

static bool stage_runs(const host_engine *e, const program_stage *stage)
{
    return e->beat >= stage->level && e->beat - stage->level < e->recipe->rounds;
}

/* Runs the beat's loops in turn over short tiles. That keeps misses to the peers' caches and to memory in
 * flight together, as one fused loop would, and works for any plan, type and operation. */
static void run_tiled(const host_engine *e)
{
    const host_recipe *recipe = e->recipe;
    tiled_op work[MOST_TILED];
    size_t ops = 0, longest = 0;
    uintptr_t bases[3];

    for (uint32_t s = recipe->stage_count; s-- > 0;) {
        const program_stage *stage = &recipe->stages[s];
        if (!stage_runs(e, stage))
            continue;
        find_bases(e, e->beat - stage->level, bases);
        for (uint32_t i = 0; i < stage->ops; i++, ops++) {
            const recipe_op *op = &recipe->ops[stage->first_op + i];
            work[ops] = (tiled_op){op, aim(recipe, op, e->beat - stage->level, bases)};
            longest = size_max(longest, work[ops].count);
        }
    }
    /* Streaming stores want whole lines, so tiles then start where the output's lines do. */
    size_t skew = recipe->streaming
                      ? (uintptr_t)e->request->buffers[PLAN_OUTPUT] % CACHE_LINE / recipe->element_bytes
                      : 0;
    for (size_t first = 0, tile = recipe->tile - skew; first < longest; first += tile, tile = recipe->tile) {
        for (size_t i = 0; i < ops; i++) {
            const recipe_op *op = work[i].op;
            if (first < work[i].count)
                op->run(&op->shape, &recipe->pointers[op->first_place], first,
                        size_min(tile, work[i].count - first));
        }
    }
}

static void run_beat(host_engine *e)
{
    const host_recipe *recipe = e->recipe;

    if (recipe->tile)
        run_tiled(e);
    for (const program_stage *stage = recipe->stages; stage < recipe->stages + recipe->stage_count; stage++) {
        if (!stage_runs(e, stage))
            continue;
        if (!recipe->tile)
            run_ops(e, stage, e->beat - stage->level);
        raise_signals(e, stage, e->beat - stage->level);
    }
    uint32_t last = recipe->stage_count ? recipe->stages[recipe->stage_count - 1].level : 0;
    if (e->beat >= last && e->beat - last < recipe->rounds)
        finish_round(e, e->beat - last);
    team_notify(e->channel->team);
}

/* Beat b runs level l of round b - l. It waits only for signals of earlier beats, so it can't deadlock. */
static run_result run_overlapped(host_engine *e, blocker *blocked)
{
    const host_recipe *recipe = e->recipe;
    run_result stuck = RUN_BLOCKED;

    for (; e->beat + 1 < recipe->rounds + recipe->levels; e->beat++) {
        for (; e->stage < recipe->stage_count; e->stage++) {
            const program_stage *stage = &recipe->stages[e->stage];
            if (stage_runs(e, stage) && !signals_came(e, stage, e->beat - stage->level, blocked))
                return stuck;
        }
        if (e->beat < recipe->rounds && !frame_free(e, e->beat, blocked))
            return stuck;
        if (e->track.lane)
            trace_stage(e, recipe->levels - 1, e->beat);
        run_beat(e);
        if (e->track.lane)
            trace_end(e->track);
        e->stage = 0;
        stuck = RUN_MOVED;
        /* A sender that never has to wait must still notice an abort. */
        if (team_status(e->channel->team))
            return RUN_FAILED;
    }
    return RUN_DONE;
}

run_result host_engine_advance(host_engine *engine, blocker *blocked)
{
    const host_recipe *recipe = engine->recipe;
    uint64_t float_mode = float_mode_enter();
    run_result result =
        UNLIKELY(recipe->overlapped) ? run_overlapped(engine, blocked) : run_in_turn(engine, blocked);

    float_mode_leave(float_mode);
    if (UNLIKELY(recipe->streaming))
        loop_fence();
    if (result == RUN_DONE)
        engine->rounds += recipe->rounds;
    return result;
}
