#include "call.h"

PyObject *import_name(const char *module, const char *name)
{
    PyObject *imported = PyImport_ImportModule(module);
    PyObject *found = imported ? PyObject_GetAttrString(imported, name) : NULL;

    Py_XDECREF(imported);
    return found;
}

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    /* The library's state is the process's, so the module's is too. */
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tutti._native", .m_size = -1,
                                     .m_methods = raw_functions};
    PyObject *module = PyModule_Create(&definition);

    if (module && errors_start() && excursions_start() && arrays_start() && handles_start(module) &&
        groups_start(module) && calls_start(module) && !PyModule_AddFunctions(module, array_functions) &&
        !PyModule_AddFunctions(module, group_functions) && !PyModule_AddFunctions(module, call_functions))
        return module;
    Py_XDECREF(module);
    return NULL;
}
