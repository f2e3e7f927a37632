/* The library sees only addresses, so whatever could make it run outside an array is refused here. */
#include "call.h"

static const char *const array_names[] = {[IN] = "x", [OUT] = "out"};

static bool read_rank(call *c)
{
    PyObject *given = c->given[GIVEN_RANK];
    int overflow;
    long rank = PyLong_AsLongAndOverflow(given, &overflow);

    if (rank < 0 || rank >= c->loan->comm->size) {
        PyErr_Clear();
        return REFUSE("%s %.80R is not a rank from 0 to %d", c->info->traits & PAIRED ? "peer" : "root",
                      given, c->loan->comm->size - 1);
    }
    c->rank = (int)rank;
    return true;
}

static bool read_tables(call *c)
{
    static const char *const names[][TABLE_COUNT] = {
        {"counts", "offsets"}, {"send_counts", "send_offsets", "recv_counts", "recv_offsets"}};
    bool exchange = c->kind == CALL_ALLTOALLV;

    for (int i = 0; i < (exchange ? TABLE_COUNT : RECV_COUNTS); i++) {
        c->table_count++;
        if (!table_read(&c->tables[i], c->given[GIVEN_TABLES + i], c->loan->comm->size, names[exchange][i]))
            return false;
        if (!c->tables[i].values && (i == COUNTS || i == RECV_COUNTS))
            return REFUSE("%s is None; every rank passes a count for each rank", names[exchange][i]);
    }
    return true;
}

static bool has_array(const call *c, int side)
{
    unsigned has = c->info->blocks[side];

    return has && (!(has & AT_ROOT) || c->loan->comm->rank == c->rank);
}

static bool borrow_copy(call *c, int side, PyObject *object)
{
    /* A broadcast's root has the result already. */
    bool replaced = c->in_place && !(c->kind == CALL_BROADCAST && has_array(c, IN));
    array_use use = side == OUT ? ARRAY_FILLED : replaced ? ARRAY_REPLACED : ARRAY_READ;

    if (PyErr_Occurred() && !error_is_ours(PyErr_Occurred()))
        return false;
    PyErr_Clear();
    return array_borrow_copy(&c->loan->arrays[side], object, array_names[side], use, group_is_open(),
                             c->loan->stream);
}

static bool borrow(call *c, int side, PyObject *object)
{
    const loan *l = c->loan;
    const char *name = array_names[side];
    array *a = &c->loan->arrays[side];
    bool held = array_borrow(a, object, name, l->stream ? l->stream->card_stream : NULL);

    if (held ? a->read_only && (side == OUT || c->in_place) : a->copyable)
        held = borrow_copy(c, side, object);
    if (!held)
        return false;
    c->buffers[side] = a->data;
    c->dtype = a->dtype;
    c->loan->bytes += a->count * tutti_dtype_size(a->dtype);
    return !a->on_card || l->comm->on_card ||
           REFUSE("`%s` is on a CUDA card, but this rank's device is not; pass device=\"cuda:N\" to init()",
                  name);
}

static const table *counts_of(const call *c, int side)
{
    return &c->tables[side == OUT && c->kind == CALL_ALLTOALLV ? RECV_COUNTS : COUNTS];
}

static bool has_offsets(const call *c, int side)
{
    return c->info->traits & UNEQUAL && c->info->blocks[side] & ALL && counts_of(c, side)[OFFSETS].values;
}

/* The elements that an array must have, or with offsets reach; SIZE_MAX if that overflows. */
static size_t elements_needed(const call *c, int side)
{
    const handle *comm = c->loan->comm;
    bool all = c->info->blocks[side] & ALL;
    size_t end = 0, most = 0;

    if (!(c->info->traits & UNEQUAL))
        return __builtin_mul_overflow(c->count, all ? (size_t)comm->size : 1, &end) ? SIZE_MAX : end;
    const size_t *counts = counts_of(c, side)->values, *offsets = counts_of(c, side)[OFFSETS].values;
    if (!all)
        return counts[comm->rank];
    for (int rank = 0; rank < comm->size; rank++) {
        if (__builtin_add_overflow(offsets ? offsets[rank] : end, counts[rank], &end))
            return SIZE_MAX;
        most = counts[rank] && end > most ? end : most;
    }
    return most;
}

static bool check_size(const call *c, int side)
{
    size_t has = c->loan->arrays[side].count, needs = elements_needed(c, side);
    const char *name = array_names[side];

    if (has_offsets(c, side))
        return has >= needs || REFUSE("`%s` has %zu elements, but its blocks end at %zu", name, has, needs);
    if (has == needs)
        return true;
    if (c->info->traits & UNEQUAL)
        return REFUSE("`%s` has %zu elements, but the counts give it %zu", name, has, needs);
    if (side == IN)
        return REFUSE("`x` has %zu elements, which %d ranks can't share equally", has, c->loan->comm->size);
    return REFUSE("`out` has %zu elements, but the result has %zu", has, needs);
}

static bool read_input(call *c)
{
    if (!borrow(c, IN, c->given[GIVEN_X]))
        return false;
    c->count = c->loan->arrays[IN].count;
    if (c->info->blocks[IN] & ALL)
        c->count /= (size_t)c->loan->comm->size;
    return check_size(c, IN);
}

/* Equal blocks are joined and split along the first axis, and unequal ones are flat. */
static PyObject *result_shape(const call *c)
{
    const array *x = &c->loan->arrays[IN];
    Py_ssize_t ranks = c->loan->comm->size, first = x->dimensions ? x->shape[0] : 1;

    if (has_offsets(c, OUT))
        return error_raise(TUTTI_ERR_ARGUMENT, "offsets into the result need an `out`");
    if (c->info->traits & UNEQUAL)
        return Py_BuildValue("(K)", (unsigned long long)elements_needed(c, OUT));
    if (!(c->info->blocks[IN] & ALL))
        first *= ranks;
    else if (!(c->info->blocks[OUT] & ALL) && first % ranks)
        return error_raise(TUTTI_ERR_ARGUMENT,
                           "the first axis of `x` has the length %zd, which %zd ranks can't share equally; "
                           "flatten it, or pass `out`",
                           first, ranks);
    else if (!(c->info->blocks[OUT] & ALL))
        first /= ranks;
    PyObject *shape = PyTuple_New(x->dimensions ? x->dimensions : 1);
    for (int axis = 0; shape && (axis == 0 || axis < x->dimensions); axis++) {
        PyObject *length = PyLong_FromSsize_t(axis ? x->shape[axis] : first);
        if (!length || PyTuple_SetItem(shape, axis, length))
            Py_CLEAR(shape);
    }
    return shape;
}

static bool read_output(call *c, bool has_input)
{
    const array *x = &c->loan->arrays[IN], *out = &c->loan->arrays[OUT];

    if (!borrow(c, OUT, c->result))
        return false;
    if (!has_input)
        c->count = out->count;
    else if (x->dtype != out->dtype || x->boolean != out->boolean)
        return REFUSE("`x` is %s, but `out` is %s", array_type_name(x), array_type_name(out));
    return check_size(c, OUT);
}

static bool supply_output(call *c)
{
    PyObject *x = c->given[GIVEN_X];

    if (c->in_place) {
        c->buffers[OUT] = c->buffers[IN];
        c->result = Py_NewRef(x);
        return true;
    }
    c->result = array_allocate(&c->loan->arrays[IN], x, result_shape(c));
    return c->result && read_output(c, true);
}

bool call_read_arguments(call *c)
{
    unsigned traits = c->info->traits;
    PyObject *out = c->given[GIVEN_OUT];

    if ((traits & (ROOTED | PAIRED) && !read_rank(c)) || (traits & UNEQUAL && !read_tables(c)))
        return false;
    bool has_input = has_array(c, IN), has_output = has_array(c, OUT);
    /* Off the root, x still shows what the result is like. */
    bool supplied = has_output && out == Py_None && c->info->blocks[IN];
    /* With no `out`, a result of x's size replaces x, and any other is a new array. */
    c->in_place = supplied && c->info->blocks[IN] & ONE && c->info->blocks[OUT] & ONE;
    if (supplied && !has_input && c->given[GIVEN_X] == Py_None)
        return REFUSE("rank %d has no `x`, so it needs an `out`", c->loan->comm->rank);
    if ((has_input || supplied) && !read_input(c))
        return false;
    if (traits & REDUCES && !op_read(c->given[GIVEN_OP], &c->loan->arrays[IN], &c->op))
        return false;
    if (!has_output)
        return true;
    if (supplied)
        return supply_output(c);
    c->result = Py_NewRef(out);
    return read_output(c, has_input);
}
