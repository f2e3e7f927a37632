/* A temporary TUTTI_CACHE_DIR. */
#ifndef TESTS_DEVICE_CACHE_FOLDER_H
#define TESTS_DEVICE_CACHE_FOLDER_H

/* cmocka's set-up and tear-down. The state is the folder's path. */
int cache_folder_create(void **state);
int cache_folder_remove(void **state);

/* The path of the one file in `folder`, until the next call. Fails if there are more, or none. */
const char *only_file(const char *folder);

#endif
