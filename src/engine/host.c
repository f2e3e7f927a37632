#include "engine/host.h"

#include "base/thread.h"
#include "device/cpu/float_mode.h"
#include "device/device.h"

enum { MOST_TILED = 16 };

typedef struct {
    const recipe_op *op;
    size_t count;
} tiled_op;

void host_engine_close(host_engine *engine)
{
    bounce_close(&engine->bounce);
}

/* One round of the running call. */
typedef struct {
    size_t number;
    uintptr_t bases[3]; /* by plan_buffer */
    /* A signal's value stands for the whole history of calls, so a rank that differs is never heard, and a
     * frame needs no clearing. */
    uint64_t token;
} round_view;

static ALWAYS_INLINE uintptr_t frame_of(const host_engine *e, size_t round)
{
    const host_recipe *recipe = e->recipe;

    return (uintptr_t)e->channel->scratch + recipe->ring_offset +
           ((e->rounds + round) & (recipe->depth - 1)) * recipe->frame_bytes;
}

static ALWAYS_INLINE round_view view_round(const host_engine *e, size_t round, bool brief)
{
    const host_recipe *recipe = e->recipe;
    size_t window = round * recipe->window * recipe->element_bytes;
    round_view view = {
        .number = round, .bases[PLAN_SCRATCH] = frame_of(e, round), .token = e->channel->chain + round};

    for (int buffer = PLAN_INPUT; buffer <= PLAN_OUTPUT; buffer++)
        view.bases[buffer] = !brief && recipe->staged[buffer]
                                 ? (uintptr_t)e->bounce.memory
                                 : (uintptr_t)e->request->buffers[buffer] + window;
    return view;
}

static ALWAYS_INLINE _Atomic uint64_t *signal_word(const round_view *round, const recipe_signal *signal)
{
    return (_Atomic uint64_t *)(round->bases[PLAN_SCRATCH] + signal->offset);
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
static ALWAYS_INLINE bool signals_came(host_engine *e, const program_stage *stage, const round_view *round,
                                       unsigned patience, blocker *blocked)
{
    for (uint32_t i = e->wait; i < stage->waits; i++) {
        const recipe_signal *signal = &e->recipe->signals[stage->first_signal + i];
        const _Atomic uint64_t *word = signal_word(round, signal);
        uint64_t seen;
        while ((seen = atomic_load_explicit(word, memory_order_acquire)) != round->token) {
            if (patience-- == 0) {
                e->wait = i;
                *blocked = (blocker){.channel = e->channel,
                                     .call = e->channel->call,
                                     .member = signal->member,
                                     .word = word,
                                     .seen = seen};
                return false;
            }
            spin_pause();
        }
    }
    e->wait = 0;
    return true;
}

static ALWAYS_INLINE void raise_signals(const host_recipe *recipe, const program_stage *stage,
                                        const round_view *round)
{
    for (uint32_t i = 0; i < stage->signals; i++)
        atomic_store_explicit(signal_word(round, &recipe->signals[stage->first_signal + stage->waits + i]),
                              round->token, memory_order_release);
}

/* Fills in the op's operands, and returns how many elements it has in this round. */
static ALWAYS_INLINE size_t aim(const host_recipe *recipe, const recipe_op *op, const round_view *round)
{
    void **pointer = op->operands;

    for (const recipe_place *place = op->places; place < op->places_end; place++)
        *pointer++ = (void *)(round->bases[place->base] + place->offset);
    return span_within(op->length, round->number * recipe->window, recipe->piece);
}

static ALWAYS_INLINE void run_ops(const host_recipe *recipe, const program_stage *stage,
                                  const round_view *round)
{
    for (const recipe_op *op = &recipe->ops[stage->first_op], *end = op + stage->ops; op < end; op++) {
        size_t count = aim(recipe, op, round);
        if (count)
            op->run(&op->shape, op->operands, 0, count);
    }
}

static ALWAYS_INLINE void finish_round(host_engine *e, size_t round)
{
    atomic_store_explicit(&e->channel->own->rounds, e->rounds + round + 1, memory_order_release);
}

/* Takes the next frame's lines away from their last readers while this round's signal is under way. */
static ALWAYS_INLINE void warm_next_frame(const host_engine *e, size_t round)
{
    const char *frame =
        (const char *)frame_of(e, round + 1) + (size_t)e->channel->self * e->channel->scratch_bytes;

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
    e->window_staged = buffer == PLAN_INPUT;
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

/* Runs a round's stages one after another. `brief` is a constant, for which the unusual falls away. */
static ALWAYS_INLINE run_result run_round(host_engine *e, bool brief, unsigned patience, blocker *blocked)
{
    const host_recipe *recipe = e->recipe;
    size_t number = brief ? 0 : e->beat;
    bool staged = !brief && (recipe->staged[PLAN_INPUT] || recipe->staged[PLAN_OUTPUT]),
         traced = !brief && e->track.lane;
    const program_stage *first = recipe->stages + e->stage, *end = recipe->stages + recipe->stage_count;

    if (!frame_free(e, number, blocked))
        return RUN_BLOCKED;
    if (staged && !e->window_staged && !stage_window(e, PLAN_INPUT))
        return RUN_FAILED;
    round_view round = view_round(e, number, brief);
    for (const program_stage *stage = first; stage < end; stage++) {
        if (stage->waits && !signals_came(e, stage, &round, patience, blocked)) {
            e->stage = (uint32_t)(stage - recipe->stages);
            return stage == first ? RUN_BLOCKED : RUN_MOVED;
        }
        if (traced)
            trace_stage(e, stage->level, number);
        run_ops(recipe, stage, &round);
        raise_signals(recipe, stage, &round);
        if (traced)
            trace_end(e->track);
        if (stage == recipe->stages)
            warm_next_frame(e, number);
    }
    finish_round(e, number);
    if (recipe->hears_all)
        e->rounds_everywhere = size_max(e->rounds_everywhere, e->rounds + number);
    e->stage = 0;
    return !staged || stage_window(e, PLAN_OUTPUT) ? RUN_DONE : RUN_FAILED;
}

static run_result run_in_turn(host_engine *e, unsigned patience, blocker *blocked)
{
    for (size_t first = e->beat; e->beat < e->recipe->rounds; e->beat++) {
        run_result result = run_round(e, false, patience, blocked);
        if (result != RUN_DONE)
            return result == RUN_BLOCKED && e->beat > first ? RUN_MOVED : result;
        team_notify(e->channel->team);
        if (team_status(e->channel->team) && e->beat + 1 < e->recipe->rounds)
            return RUN_FAILED;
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

    for (uint32_t s = recipe->stage_count; s-- > 0;) {
        const program_stage *stage = &recipe->stages[s];
        if (!stage_runs(e, stage))
            continue;
        round_view round = view_round(e, e->beat - stage->level, false);
        for (uint32_t i = 0; i < stage->ops; i++, ops++) {
            const recipe_op *op = &recipe->ops[stage->first_op + i];
            work[ops] = (tiled_op){op, aim(recipe, op, &round)};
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
                op->run(&op->shape, op->operands, first, size_min(tile, work[i].count - first));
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
        round_view round = view_round(e, e->beat - stage->level, false);
        if (!recipe->tile)
            run_ops(recipe, stage, &round);
        raise_signals(recipe, stage, &round);
    }
    uint32_t last = recipe->stage_count ? recipe->stages[recipe->stage_count - 1].level : 0;
    if (e->beat >= last && e->beat - last < recipe->rounds)
        finish_round(e, e->beat - last);
    team_notify(e->channel->team);
}

/* Beat b runs level l of round b - l. It waits only for signals of earlier beats, so it can't deadlock. */
static run_result run_overlapped(host_engine *e, unsigned patience, blocker *blocked)
{
    const host_recipe *recipe = e->recipe;
    run_result stuck = RUN_BLOCKED;

    for (; e->beat + 1 < recipe->rounds + recipe->levels; e->beat++) {
        for (; e->stage < recipe->stage_count; e->stage++) {
            const program_stage *stage = &recipe->stages[e->stage];
            if (!stage_runs(e, stage))
                continue;
            round_view round = view_round(e, e->beat - stage->level, false);
            if (!signals_came(e, stage, &round, patience, blocked))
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

static __attribute__((noinline)) run_result run_at_length(host_engine *e, unsigned patience, blocker *blocked)
{
    run_result result =
        e->recipe->overlapped ? run_overlapped(e, patience, blocked) : run_in_turn(e, patience, blocked);

    if (e->recipe->streaming)
        loop_fence();
    return result;
}

run_result host_engine_advance(host_engine *engine, unsigned patience, blocker *blocked)
{
    const host_recipe *recipe = engine->recipe;
    uint64_t float_mode = recipe->reduces ? float_mode_enter() : FLOAT_MODE_DEFAULT;
    run_result result = LIKELY(recipe->brief && !engine->track.lane)
                            ? run_round(engine, true, patience, blocked)
                            : run_at_length(engine, patience, blocked);

    float_mode_leave(float_mode);
    /* A call that is done notifies as it ends. */
    if (LIKELY(result == RUN_DONE))
        engine->rounds += recipe->rounds;
    else
        team_notify(engine->channel->team);
    return result;
}
