/* A program that makes a plug-in use all of its SDK, and that checks every result which is called a success.
 */
#ifndef TESTS_SDK_TOUR_H
#define TESTS_SDK_TOUR_H

#include "support/job.h"

/* For an unjoined rank. It stops at the first error, whose text it leaves in `words`, and frees everything.
 */
tutti_status tour_take(job_rank *self, char *words, size_t capacity);

#endif
