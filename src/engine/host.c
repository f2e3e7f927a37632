#include "engine/host.h"

#include <math.h>

#include "base/thread.h"
#include "device/cpu/float_mode.h"
#include "device/device.h"

enum { TRIAL_BEATS = 6, TRIAL_PERIOD = 256 };

/* Past the caches, the readers are slower too. */
#define BYPASS_MARGIN 1.4

typedef struct {
    const recipe_op *op;
    size_t count;
} tiled_op;

void host_engine_close(host_engine *engine)
{
    conveyor_close(&engine->conveyor);
}

void host_engine_abandon(host_engine *engine)
{
    conveyor_abandon(&engine->conveyor);
}

/* One round of the running call. */
typedef struct {
    size_t start;       /* of its window, in elements */
    uintptr_t bases[3]; /* by plan_buffer */
    uintptr_t frame;    /* for its signals; a relay keeps its slots elsewhere */
    bool swapped;       /* each slot lies where its twin does */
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

/* Field by field: to copy a struct that has just been written would wait for every earlier store, those to
 * lines that a peer holds among them. */
static ALWAYS_INLINE void view_round(const host_engine *e, size_t round, bool brief, round_view *view)
{
    const host_recipe *recipe = e->recipe;

    view->start = round * recipe->window;
    view->token = e->channel->chain + recipe->salt + round;
    view->bases[PLAN_SCRATCH] = view->frame = frame_of(e, round);
    view->swapped = false;
    for (int buffer = PLAN_INPUT; buffer <= PLAN_OUTPUT; buffer++)
        view->bases[buffer] =
            !brief && recipe->staged[buffer]
                ? (uintptr_t)e->conveyor.bounce.memory +
                      conveyor_offset(&recipe->staging, round) * recipe->element_bytes
                : (uintptr_t)e->request->buffers[buffer] + view->start * recipe->element_bytes;
    /* A relay's slots stay in the frames of its last rounds, which no later call can take too early. */
    if (!brief && recipe->relay) {
        size_t rounds_left = recipe->rounds - 1 - round;
        view->bases[PLAN_SCRATCH] = frame_of(e, recipe->rounds - 1 - rounds_left % recipe->relay);
        view->swapped = round / recipe->relay % 2;
    }
}

static ALWAYS_INLINE _Atomic uint64_t *signal_word(const round_view *round, const recipe_signal *signal)
{
    return (_Atomic uint64_t *)(round->frame + signal->offset);
}

static bool await_rounds(host_engine *e, uint64_t needed, blocker *blocked)
{
    channel *ch = e->channel;
    uint64_t least = UINT64_MAX;

    for (int member = 0; member < ch->size; member++) {
        if (member == ch->self)
            continue;
        uint64_t rounds = atomic_load_explicit(&ch->ends[member].rounds, memory_order_acquire);
        if (rounds < needed) {
            *blocked = (blocker){.channel = ch, .call = ch->call, .member = member, .ahead = true};
            return false;
        }
        least = size_min(least, rounds);
    }
    e->peers_rounds = least;
    return true;
}

/* A frame is free once every peer has finished the last round that could have had it. */
static ALWAYS_INLINE bool frame_free(host_engine *e, size_t round, blocker *blocked)
{
    uint64_t number = e->rounds + round + 1, depth = e->recipe->depth;

    return LIKELY(e->peers_rounds >= number || e->peers_rounds + depth >= number) ||
           await_rounds(e, number - depth, blocked);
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
        *pointer++ =
            (void *)(round->bases[place->base] + (round->swapped ? place->twin_offset : place->offset));
    return span_within(op->length, round->start, recipe->piece);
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

/* The compiler emits PREFETCHW only for chosen processors, though all x86-64 ones accept it. */
static ALWAYS_INLINE void prefetch_to_write(const char *line)
{
#if defined(__x86_64__)
    __asm__ volatile("prefetchw %0" : : "m"(*line));
#else
    __builtin_prefetch(line, 1);
#endif
}

/* Small calls mostly come in runs. So a rank takes a later frame's lines away from their last readers while
 * this round's signal is under way; or, if it only receives, fetches those that its sender has already
 * filled. */
static ALWAYS_INLINE void warm_later_frame(const host_engine *e, size_t round)
{
    const host_recipe *recipe = e->recipe;
    const char *lines = (const char *)frame_of(e, round + recipe->warm_ahead) + recipe->warm_offset,
               *end = lines + recipe->warm_bytes;

    if (!recipe->only_receives) {
        for (; lines < end; lines += CACHE_LINE)
            prefetch_to_write(lines);
    } else if (e->peers_rounds > e->rounds + round + recipe->warm_ahead) {
        for (; lines < end; lines += CACHE_LINE)
            __builtin_prefetch(lines);
    }
}

static bool is_staged(const host_recipe *recipe)
{
    return recipe->staged[PLAN_INPUT] || recipe->staged[PLAN_OUTPUT];
}

/* These two surround each round of a staged call. False if the team has failed. */
static bool admit(host_engine *e, size_t round)
{
    tutti_status status = conveyor_open(&e->conveyor, e->device, e->tuning.bounce_bytes);

    if (!status)
        status = conveyor_admit(&e->conveyor, &e->recipe->staging, e->request, e->channel, round);
    return !status || !channel_fail(e->channel, status);
}

static bool retire(host_engine *e, size_t round)
{
    tutti_status status = conveyor_retire(&e->conveyor, &e->recipe->staging, e->request, e->channel, round);

    return !status || !channel_fail(e->channel, status);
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
    bool staged = !brief && is_staged(recipe), traced = !brief && e->track.lane;
    const program_stage *first = recipe->stages + e->stage, *end = recipe->stages + recipe->stage_count;

    if (!frame_free(e, number, blocked))
        return RUN_BLOCKED;
    if (staged && !admit(e, number))
        return RUN_FAILED;
    round_view round;
    view_round(e, number, brief, &round);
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
            warm_later_frame(e, number);
    }
    finish_round(e, number);
    if (recipe->hears_all)
        e->peers_rounds = size_max(e->peers_rounds, e->rounds + number);
    e->stage = 0;
    return !staged || retire(e, number) ? RUN_DONE : RUN_FAILED;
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

static void run_tile(const tiled_op *work, size_t ops, size_t first, size_t most)
{
    for (size_t i = 0; i < ops; i++) {
        const recipe_op *op = work[i].op;
        size_t count = span_within(work[i].count, first, most);
        if (count)
            op->run(&op->shape, op->operands, first, count);
    }
}

/* `work` is a drain, a reduce and a fill. Returns how far one loop could take all three from `first`. */
static size_t run_relay(const host_recipe *recipe, const tiled_op work[3], size_t first)
{
    void *const *drain = work[0].op->operands, *const *reduce = work[1].op->operands,
                *const *fill = work[2].op->operands;
    void *operands[RELAY_OPERANDS] = {reduce[0], reduce[1], reduce[2], reduce[3],
                                      drain[0],  drain[1],  fill[1]};
    size_t burst = RELAY_BURST_BYTES / recipe->element_bytes;
    size_t count =
        span_within(size_min(work[0].count, size_min(work[1].count, work[2].count)), first, SIZE_MAX) /
        burst * burst;

    if (drain[1] != fill[0])
        return first;
    recipe->relay_loop(&work[1].op->shape, operands, first, count);
    return first + count;
}

/* Runs the beat's loops as one where there is a kernel for that, and else in turn over short tiles. Either
 * way misses to the peers' caches and to memory are in flight together. */
static void run_tiled(const host_engine *e)
{
    const host_recipe *recipe = e->recipe;
    tiled_op work[MOST_TILED_OPS];
    size_t ops = 0, longest = 0;

    for (const program_stage *stage = recipe->stages + recipe->stage_count; stage-- > recipe->stages;) {
        if (!stage_runs(e, stage))
            continue;
        round_view round;
        view_round(e, e->beat - stage->level, false, &round);
        for (uint32_t i = 0; i < stage->ops; i++, ops++) {
            const recipe_op *op = &recipe->ops[stage->first_op + i];
            work[ops] = (tiled_op){op, aim(recipe, op, &round)};
            longest = size_max(longest, work[ops].count);
        }
    }
    /* Streaming stores want whole lines, so tiles then start where the output's lines do. */
    size_t first = recipe->streaming
                       ? -(uintptr_t)e->request->buffers[PLAN_OUTPUT] % CACHE_LINE / recipe->element_bytes
                       : 0;
    run_tile(work, ops, 0, first);
    if (recipe->relay_loop && ops == 3)
        first = run_relay(recipe, work, first);
    for (size_t tile = ops > 1 ? recipe->tile : longest; first < longest; first += tile)
        run_tile(work, ops, first, tile);
}

/* Every TRIAL_PERIOD beats, a few take the way that was not chosen. Only the last two of each way are
 * timed, since the first ones find the frames as the other way left them. */
static void run_sending(host_engine *e, const program_stage *stage, const round_view *round)
{
    bypass_trial *trial = &e->bypass;
    unsigned beat = trial->beats++ % TRIAL_PERIOD;
    bool bypass = trial->chosen != (beat >= TRIAL_BEATS && beat < 2 * TRIAL_BEATS);
    bool timed = beat < 2 * TRIAL_BEATS && beat % TRIAL_BEATS >= TRIAL_BEATS - 2;
    double seconds = 0;
    size_t elements = 0;

    for (const recipe_op *op = &e->recipe->ops[stage->first_op], *end = op + stage->ops; op < end; op++) {
        loop_shape shape = op->shape;
        size_t count = aim(e->recipe, op, round);
        bool sends = op->places[0].base == PLAN_SCRATCH;
        double start = timed ? clock_now() : 0;
        shape.streaming |= sends && bypass;
        op->run(&shape, op->operands, 0, count);
        if (bypass)
            loop_fence();
        seconds += timed && sends ? clock_now() - start : 0;
        elements += sends ? count : 0;
    }
    if (timed && elements) {
        double rate = seconds / (double)(elements * e->recipe->element_bytes);
        trial->seconds_per_byte[bypass] =
            beat % TRIAL_BEATS == TRIAL_BEATS - 2 ? rate : fmin(rate, trial->seconds_per_byte[bypass]);
    }
    if (beat == 2 * TRIAL_BEATS - 1)
        trial->chosen = BYPASS_MARGIN * trial->seconds_per_byte[true] < trial->seconds_per_byte[false];
}

/* Later stages go first, since a relay writes where they read. */
static void run_beat(host_engine *e)
{
    const host_recipe *recipe = e->recipe;

    if (recipe->tile)
        run_tiled(e);
    for (const program_stage *stage = recipe->stages + recipe->stage_count; stage-- > recipe->stages;) {
        if (!stage_runs(e, stage))
            continue;
        round_view round;
        view_round(e, e->beat - stage->level, false, &round);
        if (recipe->may_bypass)
            run_sending(e, stage, &round);
        else if (!recipe->tile)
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

    if (recipe->relay && e->peers_rounds < e->rounds && !await_rounds(e, e->rounds, blocked))
        return RUN_BLOCKED;
    for (; e->beat + 1 < recipe->rounds + recipe->levels; e->beat++) {
        for (; e->stage < recipe->stage_count; e->stage++) {
            const program_stage *stage = &recipe->stages[e->stage];
            if (!stage_runs(e, stage))
                continue;
            round_view round;
            view_round(e, e->beat - stage->level, false, &round);
            if (!signals_came(e, stage, &round, patience, blocked))
                return stuck;
        }
        if (e->beat < recipe->rounds && !frame_free(e, e->beat, blocked))
            return stuck;
        if (is_staged(recipe) && e->beat < recipe->rounds && !admit(e, e->beat))
            return RUN_FAILED;
        if (e->track.lane)
            trace_stage(e, recipe->levels - 1, e->beat);
        run_beat(e);
        if (e->track.lane)
            trace_end(e->track);
        if (is_staged(recipe) && e->beat + 1 >= recipe->levels && !retire(e, e->beat + 1 - recipe->levels))
            return RUN_FAILED;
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
