#include "native.h"

/* The library's state is the process's, so the module's is too. */
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tutti._native", .m_size = -1,
                                 .m_methods = raw_functions};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    return errors_start() ? NULL : PyModule_Create(&definition);
}
