/* Statuses, error text and the version. */
#ifndef TUTTI_STATUS_H
#define TUTTI_STATUS_H

#ifdef __cplusplus
extern "C" {
#endif

#define TUTTI_API __attribute__((visibility("default")))

#define TUTTI_VERSION_MAJOR 0
#define TUTTI_VERSION_MINOR 1
#define TUTTI_VERSION_PATCH 0

typedef enum {
    TUTTI_OK = 0,
    TUTTI_ERR_ARGUMENT = 1,    /* a bad argument or setting */
    TUTTI_ERR_MEMORY = 2,      /* too little host or device memory */
    TUTTI_ERR_UNSUPPORTED = 3, /* a valid request that this device, build or algorithm can't serve */
    TUTTI_ERR_DEVICE = 4,      /* a device is absent, or its driver failed */
    TUTTI_ERR_SYSTEM = 5,      /* the operating system refused */
    TUTTI_ERR_MISMATCH = 6,    /* the ranks' calls differ */
    TUTTI_ERR_PEER_LOST = 7,   /* a rank that was needed died or left */
    TUTTI_ERR_TIMEOUT = 8,     /* a rank that was needed did not arrive in time */
    TUTTI_ERR_ABORTED = 9,     /* a rank called tutti_comm_abort, or failed in the middle of a call */
    TUTTI_ERR_PLAN = 10        /* an algorithm's plan is faulty */
} tutti_status;

/* This thread's latest failure, as a sentence. Never null; valid until the thread's next failure. */
TUTTI_API const char *tutti_last_error(void);

/* The enumerator's name, such as "TUTTI_ERR_MISMATCH". Never null. */
TUTTI_API const char *tutti_status_name(tutti_status status);

/* The running library's "MAJOR.MINOR.PATCH". */
TUTTI_API const char *tutti_version(void);

#ifdef __cplusplus
}
#endif

#endif
