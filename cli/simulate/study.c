#include "simulate/study.h"

#include <math.h>

#include "algorithm/prove.h"
#include "base/text.h"
#include "base/types.h"

/* A step takes about 120 bytes while its plan is built, and an operand 16. */
#define MOST_PLAN_BYTES 3e9
enum { STEP_BYTES = 120, OPERAND_BYTES = 16 };

/* Plans of up to this many ranks are simply built, and proven if they are the user's. */
enum { FEW_RANKS = 1024, SAMPLE_RANKS = 512 };

static double plan_bytes(const algorithm *which, plan_call call, int size)
{
    plan *p;

    call.size = size;
    call.root %= size;
    if (algorithm_build(which, &call, &p) != TUTTI_OK)
        return NAN;

    double bytes = (double)p->step_count * STEP_BYTES + (double)p->operand_count * OPERAND_BYTES;
    plan_destroy(p);
    return bytes;
}

/* Many plans grow with the square of the ranks. Two small ones tell, before memory has run out. */
static tutti_status check_size(const algorithm *which, const plan_call *call)
{
    if (call->size <= FEW_RANKS)
        return TUTTI_OK;

    double sample = plan_bytes(which, *call, SAMPLE_RANKS);
    double growth = sample / plan_bytes(which, *call, SAMPLE_RANKS / 2);
    double bytes = sample * pow(growth, log2((double)call->size / SAMPLE_RANKS));
    if (bytes > MOST_PLAN_BYTES)
        return error_set(TUTTI_ERR_UNSUPPORTED,
                         "too large to simulate: its plan for %d ranks would take about %s", call->size,
                         figure_of_bytes(bytes).text);
    return TUTTI_OK;
}

tutti_status study_prepare(const study *s, const algorithm *which, plan **built, plan_stages *stages)
{
    const plan_call *call = &s->subject.call;
    uint64_t digest;
    plan *p;

    TRY(check_size(which, call));
    bool few = call->size <= FEW_RANKS;
    TRY(few ? algorithm_prepare(which, call, &p, &digest) : algorithm_build(which, call, &p));
    tutti_status status = few ? TUTTI_OK : plan_resolve(p);
    if (status == TUTTI_OK)
        status = stages_create(p, s->fabric.hosts, stages);
    if (status == TUTTI_OK && built)
        *built = p;
    else
        plan_destroy(p);
    return status;
}

tutti_status study_forecast(const study *s, const plan_stages *stages, const fabric *f, size_t bytes,
                            forecast *result)
{
    const dtype_info *type = &dtype_table[s->dtype];

    return simulate(
        stages, f,
        (simulated_call){(double)bytes, (double)type->wide_bytes / (double)type->bytes, s->every_round},
        result);
}

void study_introduce(const study *s, json_writer *json)
{
    const fabric *f = &s->fabric;

    if (!s->json) {
        printf("Simulated: %s of %s on %d rank%s in %d host%s of %s\n", s->subject.name,
               dtype_table[s->dtype].name, f->size, f->size == 1 ? "" : "s", f->host_count,
               f->host_count == 1 ? "" : "s", s->machine.name);
        return;
    }
    json_begin_object(json, NULL);
    json_integer(json, "format", STUDY_FORMAT);
    json_bool(json, "simulated", true);
    json_string(json, "topology", s->machine.name);
    json_string(json, "collective", s->subject.name);
    json_string(json, "type", dtype_table[s->dtype].name);
    json_integer(json, "ranks", f->size);
    json_integer(json, "hosts", f->host_count);
}

figure figure_of_time(double seconds)
{
    static const char *const units[] = {"s", "ms", "us", "ns"};
    figure made = {"-"};
    int unit = 0;

    for (; seconds < 0.99995 && unit < 3; unit++)
        seconds *= 1e3;
    if (seconds > 0)
        snprintf(made.text, sizeof made.text, "%.4g %s", seconds, units[unit]);
    return made;
}

figure figure_of_bytes(double bytes)
{
    figure made;
    text out = text_start(made.text, sizeof made.text);

    text_add_bytes(&out, (size_t)fmin(round(bytes), 1e19));
    return made;
}
