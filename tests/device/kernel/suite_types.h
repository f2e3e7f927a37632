/* What the suite's kernels and its host code share. */
#pragma once

#define GROUP 64

typedef struct {
    char tag;
    int values[100];
    long count;
} record;
