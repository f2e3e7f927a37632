/* The collective part of a product in shared memory: the ranks agree on the call and on who does what. */
#include "tutti/dsm_gemm.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/sized.h"
#include "base/text.h"
#include "comm/call.h"
#include "compute/division.h"
#include "compute/engine.h"
#include "compute/panels.h"
#include "compute/speed.h"
#include "compute/window.h"
#include "device/device.h"
#include "dsm/agree.h"
#include "tutti/collectives.h"

/* A rank that is slower than the fastest by more than this would take longer to read A than that to finish.
 */
#define MOST_SLOWNESS 10

enum { TERMS = 16, TERM_BYTES = 80 };

/* What each rank tells the others. */
typedef struct {
    uint64_t terms, likeness; /* hashes of the arguments, and of the device's kind, model and size */
    double seconds;           /* for the whole product */
} offer;

typedef struct {
    tutti_dsm *dsm;
    product product;
    double *shares;
    char terms[TERMS][TERM_BYTES];
    worker workers[MAX_RANKS];
    offer offers[];
} joint_product;

static uint64_t hash_words(uint64_t hash, const char *words)
{
    return hash_bytes(hash, words, strlen(words) + 1);
}

static void spell_scalar(char *term, const char *name, const scalar *value, tutti_dtype dtype)
{
    bool wide = dtype == TUTTI_F64 || dtype == TUTTI_COMPLEX_F64;
    double imaginary = wide ? value->wide[1] : value->narrow[1];
    text out = text_start(term, TERM_BYTES);

    text_add(&out, "%s %.*g", name, wide ? 17 : 9, (wide ? value->wide[0] : value->narrow[0]) + 0.0);
    if (imaginary != 0)
        text_add(&out, "%+.*gi", wide ? 17 : 9, imaginary);
}

/* Defaults are spelled out, and what the call does not use is left out, so only real differences count. */
static void spell_terms(joint_product *joint, const tutti_gemm_args *args)
{
    static const char *const transposes[] = {"TUTTI_NO_TRANS", "TUTTI_TRANS", "TUTTI_CONJ_TRANS"};
    const product *p = &joint->product;
    bool by_rows = args->order == TUTTI_ROW_MAJOR;
    char(*term)[TERM_BYTES] = joint->terms;

    snprintf(*term++, TERM_BYTES, "dtype %s", tutti_dtype_name(args->dtype));
    snprintf(*term++, TERM_BYTES, "c_dtype %s", tutti_dtype_name(p->matrices[MATRIX_C].dtype));
    snprintf(*term++, TERM_BYTES, "order %s", by_rows ? "TUTTI_ROW_MAJOR" : "TUTTI_COLUMN_MAJOR");
    snprintf(*term++, TERM_BYTES, "trans_a %s", transposes[args->trans_a]);
    snprintf(*term++, TERM_BYTES, "trans_b %s", transposes[args->trans_b]);
    snprintf(*term++, TERM_BYTES, "m %zu", args->m);
    snprintf(*term++, TERM_BYTES, "n %zu", args->n);
    snprintf(*term++, TERM_BYTES, "k %zu", args->k);
    spell_scalar(*term++, "alpha", &p->alpha, args->dtype);
    spell_scalar(*term++, "beta", &p->beta, args->dtype);
    for (int i = 0; i < MATRIX_COUNT; i++) {
        const matrix *x = &p->matrices[by_rows && i != MATRIX_C ? 1 - i : i];
        snprintf(*term++, TERM_BYTES, "%c at %p", "ABC"[i], (void *)x -> data);
        snprintf(*term++, TERM_BYTES, "ld%c %zu", "abc"[i], x -> stride);
    }
}

static tutti_status check_call(joint_product *joint, const tutti_gemm_args *given)
{
    const tutti_dsm *dsm = joint->dsm;
    const product *p = &joint->product;
    tutti_gemm_args args;
    region *r;

    TRY(product_from_args(given, &joint->product, &joint->shares));
    TRY(sized_read("tutti_gemm_args", given, &args, sizeof args));
    TRY(check_host_memory("shares", joint->shares, (size_t)dsm->size * sizeof *joint->shares));
    for (int i = 0; i < MATRIX_COUNT; i++) {
        tutti_status status = window_locate(dsm, &p->matrices[i], &r);
        if (status)
            return error_set(status, "%c is at %p, but %s",
                             (args.order == TUTTI_ROW_MAJOR ? "BAC" : "ABC")[i], (void *)p->matrices[i].data,
                             tutti_last_error());
    }
    spell_terms(joint, &args);
    return p->m ? engine_check(dsm->device, args.dtype) : TUTTI_OK;
}

static offer make_offer(const joint_product *joint)
{
    const tutti_device *device = joint->dsm->device;
    offer own = {.likeness = hash_words(hash_mix(device->info.kind, (uint64_t)device->info.compute_units),
                                        device->info.model),
                 .seconds = joint->product.m ? speed_estimate(device, &joint->product) : 1};

    for (int i = 0; i < TERMS; i++)
        own.terms = hash_words(own.terms, joint->terms[i]);
    return own;
}

static tutti_status name_difference(const joint_product *joint)
{
    char wording[CALL_TEXT_BYTES];

    for (int i = 0; i < TERMS; i++) {
        snprintf(wording, sizeof wording, "one with %s", joint->terms[i]);
        TRY(agree_on_call(joint->dsm->comm, TUTTI_OK, wording));
    }
    return TUTTI_OK;
}

/* Like devices count as equally fast, whatever each has measured, so that they keep the parts that they own.
 */
static void weigh_ranks(joint_product *joint)
{
    const tutti_dsm *dsm = joint->dsm;
    double fastest = 0;

    for (int rank = 0; rank < dsm->size; rank++) {
        const offer *like = joint->offers;
        while (like->likeness != joint->offers[rank].likeness)
            like++;
        joint->workers[rank] = (worker){1 / like->seconds, dsm->node->places[rank].host};
        fastest = fmax(fastest, joint->workers[rank].speed);
    }
    for (int rank = 0; rank < dsm->size; rank++) {
        if (joint->workers[rank].speed * MOST_SLOWNESS < fastest)
            joint->workers[rank].speed = 0;
    }
}

static tutti_status exchange_offers(joint_product *joint)
{
    offer own = make_offer(joint);

    TRY(tutti_allgather(&own, joint->offers, sizeof own, TUTTI_U8, joint->dsm->comm, NULL));
    for (int rank = 0; rank < joint->dsm->size; rank++) {
        if (joint->offers[rank].terms != own.terms)
            return name_difference(joint);
    }
    return TUTTI_OK;
}

/* `joint` is null if there was no memory for it. */
static tutti_status agree_to_start(tutti_dsm *dsm, joint_product *joint, const tutti_gemm_args *args)
{
    pthread_mutex_lock(&dsm->calls);
    tutti_status refusal = joint ? check_call(joint, args) : error_no_memory("a product");
    tutti_status status = agree_on_call(dsm->comm, refusal, "tutti_dsm_gemm");
    if (!status)
        status = refusal ? refusal : exchange_offers(joint);
    pthread_mutex_unlock(&dsm->calls);
    return status;
}

/* Even after one rank's failure all pass the barrier, so that none is left with unpublished writes. */
static tutti_status agree_to_end(tutti_dsm *dsm, tutti_status own)
{
    saved_error failure = {0};

    pthread_mutex_lock(&dsm->calls);
    error_save(&failure, agree_on_outcome(dsm->comm, own, NULL));
    pthread_mutex_unlock(&dsm->calls);
    error_save(&failure, tutti_dsm_barrier(dsm));
    return error_restore(&failure);
}

static tutti_status run(joint_product *joint)
{
    tutti_dsm *dsm = joint->dsm;
    const product *p = &joint->product;

    weigh_ranks(joint);
    piece part = division_piece(p, joint->workers, dsm->size, dsm->rank);
    TRY(tutti_dsm_barrier(dsm));
    double start = span_start(dsm);
    tutti_status status = part.height && part.width ? panels_run(dsm, p, part) : TUTTI_OK;
    span_end(dsm, "a part of a product", start);
    TRY(agree_to_end(dsm, status));
    for (int rank = 0; joint->shares && rank < dsm->size; rank++) {
        part = division_piece(p, joint->workers, dsm->size, rank);
        joint->shares[rank] = p->m ? (double)(part.height * part.width) / (double)(p->m * p->n) : 0;
    }
    return TUTTI_OK;
}

static tutti_status multiply(const tutti_gemm_args *args, tutti_dsm *dsm)
{
    if (!dsm)
        return refuse_null("shared memory");
    if (call_group_open())
        return error_set(TUTTI_ERR_ARGUMENT, "it can't be called inside a group");
    joint_product *joint = malloc(sizeof *joint + (size_t)dsm->size * sizeof(offer));
    if (joint)
        joint->dsm = dsm;
    tutti_status status = agree_to_start(dsm, joint, args);
    if (joint && !status)
        status = run(joint);
    free(joint);
    return status;
}

tutti_status tutti_dsm_gemm(const tutti_gemm_args *args, tutti_dsm *dsm)
{
    return in_call("tutti_dsm_gemm", multiply(args, dsm));
}
