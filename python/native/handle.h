/* Owning the library's objects: nothing is destroyed while a call uses it, and no array is dropped while a
 * group or a stream does. */
#ifndef HANDLE_H
#define HANDLE_H

#include "array.h"

typedef enum { HANDLE_COMM, HANDLE_STREAM, HANDLE_DSM } handle_kind;

typedef struct handle {
    PyObject base;
    handle_kind kind;
    void *pointer; /* null once destroyed */
    bool closed;   /* its last user destroys it */
    size_t users;
    unsigned forks;      /* that led to the process that made it */
    PyObject *keeps;     /* until it is destroyed */
    bool hurried;        /* destroying it gives up on ranks that keep it waiting */
    struct handle *next; /* among the postponed */
    bool on_card;        /* its device is a CUDA card */
    int rank, size;      /* a communicator's */
    /* The rest is a stream's. */
    void *card_stream;
    struct loan *loans;
    size_t unswept;    /* the weight of loans since it was last asked if it is idle */
    PyObject *failure; /* that such asking found */
} handle;

/* What one call uses. */
typedef struct loan {
    array arrays[2];
    handle *comm, *stream;
    size_t bytes;
    bool accepted;
    struct loan *next;
} loan;

bool handles_start(PyObject *module);

/* Makes the caller a user of an open handle of that kind; else raises, and returns null. */
handle *handle_use(PyObject *object, handle_kind kind);

/* The same for a tutti.Stream. One that has been lent much drops those arrays first, if it is idle. */
handle *stream_use(PyObject *stream);

/* Ignores null, and keeps any exception. */
void handle_leave(handle *h);

/* Ends a loan from the heap whose call is no longer in a group. A stream keeps its arrays while it has work.
 */
void loan_settle(loan *l);

/* As array_deliver, for both arrays. */
static inline bool loan_deliver(const loan *l, PyObject **result)
{
    return (!l->arrays[0].stand_in || array_deliver(&l->arrays[0], result)) &&
           (!l->arrays[1].stand_in || array_deliver(&l->arrays[1], result));
}

/* Ends any loan at once. */
void loan_end(loan *l);

/* group.c */
bool groups_start(PyObject *module);
bool group_is_open(void);
void group_keep(loan *l);

#endif
