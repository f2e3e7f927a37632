#include "algorithm/custom.h"

#include <ctype.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/sized.h"
#include "plan/builder.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."

typedef struct known_shape {
    plan_shape *shape;
    struct known_shape *next;
} known_shape;

/* Any registration, though only an operator's is handed out. */
struct tutti_operator {
    algorithm algorithm;
    char name[CUSTOM_NAME_BYTES];
    collective kind;
    uint32_t label;
    void *context;
    tutti_result_fn result;
    bool rooted;
    msccl_file *file;
    known_shape *_Atomic shapes;
};

typedef struct tutti_operator registration;

/* An entry is whole before the count covers it, and then never changes but for its shapes. */
static registration *registrations[CUSTOM_MOST];
static _Atomic int registered;
static pthread_mutex_t registering = PTHREAD_MUTEX_INITIALIZER;

static const registration *registration_of(const algorithm *which)
{
    return (const registration *)which;
}

int algorithm_total(void)
{
    return algorithm_count + registered;
}

const algorithm *algorithm_at(int number)
{
    return number < algorithm_count ? algorithm_table[number]
                                    : &registrations[number - algorithm_count]->algorithm;
}

int custom_find(const char *name, collective kind)
{
    for (int i = 0, count = registered; i < count; i++) {
        if (registrations[i]->kind == kind && names_match(name, registrations[i]->name))
            return algorithm_count + i;
    }
    return -1;
}

void custom_list(text *out)
{
    for (int i = 0, count = registered; i < count; i++) {
        if (algorithm_with_label(registrations[i]->label) == algorithm_count + i)
            text_add(out, " %s", registrations[i]->name);
    }
}

collective custom_kind(const algorithm *which)
{
    return registration_of(which)->kind;
}

const msccl_file *custom_file(const algorithm *which)
{
    return which->number ? registration_of(which)->file : NULL;
}

const tutti_operator *custom_operator(const algorithm *which)
{
    return registration_of(which);
}

const algorithm *operator_algorithm(const tutti_operator *which)
{
    return &which->algorithm;
}

bool operator_rooted(const tutti_operator *which)
{
    return which->rooted;
}

/* Names that match have one label. */
static uint32_t label_of_name(const char *name)
{
    uint64_t hash = 0;

    for (; *name; name++) {
        if (!strchr("_-", *name))
            hash = hash_mix(hash, (uint64_t)tolower((unsigned char)*name));
    }
    return (uint32_t)(1 + hash % ((1U << (LABEL_BITS - LABEL_PLAN_BITS)) - 1)) << LABEL_PLAN_BITS;
}

uint32_t algorithm_label(int number, uint64_t digest)
{
    if (number < algorithm_count)
        return (uint32_t)number;
    return registrations[number - algorithm_count]->label | (uint32_t)(digest % (1U << LABEL_PLAN_BITS));
}

int algorithm_with_label(uint32_t label)
{
    if (label < (uint32_t)algorithm_count)
        return (int)label;
    for (int i = 0, count = registered; i < count; i++) {
        if (registrations[i]->label >> LABEL_PLAN_BITS == label >> LABEL_PLAN_BITS)
            return algorithm_count + i;
    }
    return -1;
}

static bool is_taken(const char *name)
{
    algorithm_set set;
    collective kind;

    return names_match(name, "auto") || names_match(name, "sendrecv") ||
           algorithm_parse(name, &set) == TUTTI_OK || collective_parse(name, &kind) == TUTTI_OK;
}

bool custom_name_is_valid(const char *name)
{
    return name && isalpha((unsigned char)name[0]) && strlen(name) < CUSTOM_NAME_BYTES &&
           !name[strspn(name, NAME_CHARACTERS)];
}

static tutti_status check_name(const char *name)
{
    if (!custom_name_is_valid(name))
        return error_set(
            TUTTI_ERR_ARGUMENT,
            "\"%.100s\" is no name: that has 1 to %d letters, digits, '_', '-' and '.', and starts "
            "with a letter",
            name ? name : "", CUSTOM_NAME_BYTES - 1);

    /* A call that succeeds leaves the error text alone. */
    saved_error earlier = {0};
    error_save(&earlier, TUTTI_ERR_ARGUMENT);
    if (is_taken(name))
        return error_set(TUTTI_ERR_ARGUMENT, "the name \"%s\" is one of Tutti's own; choose another", name);
    error_restore(&earlier);
    return TUTTI_OK;
}

static bool same_registration(const registration *a, const registration *b)
{
    return a->algorithm.forms[a->kind].build == b->algorithm.forms[b->kind].build && a->result == b->result &&
           a->context == b->context && a->rooted == b->rooted &&
           (a->file ? a->file->digest : 0) == (b->file ? b->file->digest : 0);
}

/* With the lock held. Gives the entry's index. */
static tutti_status enter(const registration *wanted, int *index)
{
    for (*index = 0; *index < registered; ++*index) {
        const registration *other = registrations[*index];
        if (other->label != wanted->label)
            continue;
        if (!names_match(other->name, wanted->name))
            return error_set(TUTTI_ERR_ARGUMENT,
                             "ranks could not tell \"%s\" from \"%s\"; choose another name", wanted->name,
                             other->name);
        if (other->kind == wanted->kind && same_registration(other, wanted))
            return TUTTI_OK;
        if (other->kind == wanted->kind || other->result || wanted->result)
            return error_set(TUTTI_ERR_ARGUMENT, "another %s is already registered as \"%s\"",
                             collective_table[other->kind].name, other->name);
    }
    if (registered == CUSTOM_MOST)
        return error_set(TUTTI_ERR_UNSUPPORTED, "a process can't have more than %d registrations",
                         CUSTOM_MOST);

    registration *entry = malloc(sizeof *entry);
    if (!entry)
        return error_no_memory("a registration");
    memcpy(entry, wanted, sizeof *entry);
    entry->algorithm.name = entry->name;
    entry->algorithm.number = algorithm_count + *index;
    registrations[*index] = entry;
    registered++;
    return TUTTI_OK;
}

static tutti_status add(registration *wanted, const char *name, tutti_plan_fn build, registration **entered)
{
    int index;

    TRY(check_name(name));
    text_copy(wanted->name, sizeof wanted->name, name);
    wanted->label = label_of_name(name);
    wanted->algorithm.summary = "registered by the program";
    wanted->algorithm.forms[wanted->kind] = (algorithm_form){.build = build, .any_order = true};
    pthread_mutex_lock(&registering);
    tutti_status status = enter(wanted, &index);
    pthread_mutex_unlock(&registering);
    if (!status && entered)
        *entered = registrations[index];
    return status;
}

tutti_status tutti_algorithm_register(const tutti_algorithm_spec *spec)
{
    tutti_algorithm_spec own;

    TRY(sized_read("tutti_algorithm_spec", spec, &own, sizeof own));
    if ((unsigned)own.collective > TUTTI_BARRIER)
        return error_set(
            TUTTI_ERR_ARGUMENT,
            "tutti_algorithm_spec.collective is %d; it must be from TUTTI_ALLREDUCE to TUTTI_BARRIER",
            (int)own.collective);
    if (!own.build)
        return error_set(TUTTI_ERR_ARGUMENT, "tutti_algorithm_spec.build is null");
    return add(&(registration){.kind = (collective)own.collective, .context = own.context}, own.name,
               own.build, NULL);
}

tutti_status tutti_operator_register(const tutti_operator_spec *spec, tutti_operator **registered_operator)
{
    tutti_operator_spec own;

    TRY(sized_read("tutti_operator_spec", spec, &own, sizeof own));
    if (!own.build || !own.result)
        return error_set(TUTTI_ERR_ARGUMENT, "tutti_operator_spec.%s is null",
                         own.build ? "result" : "build");
    return add(&(registration){.kind = COLLECTIVE_OPERATOR,
                               .context = own.context,
                               .result = own.result,
                               .rooted = own.rooted != 0},
               own.name, own.build, registered_operator);
}

static const plan_shape *find_shape(const known_shape *known, int size, int root)
{
    while (known && (known->shape->size != size || known->shape->root != root))
        known = known->next;
    return known ? known->shape : NULL;
}

tutti_status operator_shape(const tutti_operator *which, int size, int root, const plan_shape **shape)
{
    registration *entry = registrations[which->algorithm.number - algorithm_count];
    known_shape *first = entry->shapes;

    *shape = find_shape(first, size, root);
    if (*shape)
        return TUTTI_OK;

    known_shape *known = malloc(sizeof *known);
    tutti_status status = known ? shape_create(entry->result, entry->context, size, root, &known->shape)
                                : error_no_memory("a stated result");
    if (status) {
        free(known);
        return status;
    }
    for (known->next = first; !atomic_compare_exchange_weak(&entry->shapes, &known->next, known);) {
        *shape = find_shape(known->next, size, root);
        if (*shape) {
            shape_destroy(known->shape);
            free(known);
            return TUTTI_OK;
        }
    }
    *shape = known->shape;
    return TUTTI_OK;
}

tutti_status custom_build(const algorithm *which, const plan_call *call, plan **built)
{
    const registration *entry = registration_of(which);
    const plan_shape *shape = NULL;

    TRY(plan_call_check(call));
    if (entry->file)
        return msccl_translate(entry->file, call, !entry->file->out_of_place, built);
    if (entry->result && !entry->rooted && call->root != 0)
        return error_set(TUTTI_ERR_ARGUMENT, "the operator %s has no root, but the root is %d", entry->name,
                         call->root);
    if (entry->result)
        TRY(operator_shape(entry, call->size, call->root, &shape));
    return plan_build_with(call, which->forms[call->kind].build, entry->context, shape, built);
}

tutti_status custom_prove(const algorithm *which, const plan_call *call, plan_verdict *verdict, plan **proven)
{
    const msccl_file *file = custom_file(which);
    plan *p;

    if (file && file->in_place && file->out_of_place && call->kind == file->kind) {
        TRY(msccl_translate(file, call, true, &p));
        tutti_status status = plan_check(p, verdict);
        plan_destroy(p);
        if (status)
            return error_set(status, "%s (when it runs in place)", tutti_last_error());
    }
    TRY(algorithm_build(which, call, &p));
    tutti_status status = plan_check(p, verdict);
    if (status || !proven)
        plan_destroy(p);
    else
        *proven = p;
    return status;
}

/* Takes the file, whatever the outcome. */
static tutti_status add_file(msccl_file *file, const char *name, registration **entered)
{
    tutti_status status = add(&(registration){.kind = file->kind, .file = file}, name, NULL, entered);

    if (status || (*entered)->file != file)
        msccl_destroy(file);
    return status;
}

tutti_status tutti_algorithm_load(const char *path, const char *name)
{
    registration trial = {.algorithm = {.name = name, .number = algorithm_count}}, *entered;
    plan_verdict verdict;

    if (!path)
        return error_set(TUTTI_ERR_ARGUMENT, "the path of the MSCCL file is null");
    TRY(check_name(name));
    TRY(msccl_read(path, &trial.file));
    trial.kind = trial.file->kind;
    tutti_status status = custom_prove(
        &trial.algorithm, &(plan_call){.kind = trial.kind, .size = trial.file->size}, &verdict, NULL);
    if (status) {
        msccl_destroy(trial.file);
        return status;
    }
    return add_file(trial.file, name, &entered);
}

/* The file's own name, with '_' for what a name can't have. Its ".xml" keeps it apart from Tutti's. */
static void name_after(const char *path, int attempt, char name[CUSTOM_NAME_BYTES])
{
    const char *slash = strrchr(path, '/'), *base = slash ? slash + 1 : path;
    text out = text_start(name, CUSTOM_NAME_BYTES);

    if (attempt > 0 || !isalpha((unsigned char)*base) || !strchr(base, '.'))
        text_add(&out, "file%d.", attempt + 1);
    text_add(&out, "%s", base);
    for (char *at = name; *(at += strspn(at, NAME_CHARACTERS));)
        *at = '_';
}

tutti_status custom_load_unproven(const char *path, int *number)
{
    char name[CUSTOM_NAME_BYTES];
    registration *entered;
    msccl_file *file;
    int attempt = 0;

    TRY(msccl_read(path, &file));
    do
        name_after(path, attempt++, name);
    while (algorithm_with_label(label_of_name(name)) >= 0);
    TRY(add_file(file, name, &entered));
    *number = entered->algorithm.number;
    return TUTTI_OK;
}
