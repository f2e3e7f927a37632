/* The release of clBLAS whose interface this is. */
#ifndef TUTTI_CLBLAS_VERSION_H
#define TUTTI_CLBLAS_VERSION_H

#define clblasVersionMajor 2
#define clblasVersionMinor 12
#define clblasVersionPatch 0

#endif
