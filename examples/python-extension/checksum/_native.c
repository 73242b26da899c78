#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdint.h>

static uint32_t hash(const unsigned char *bytes, Py_ssize_t count) {
    uint32_t state = 2166136261u;
    for (Py_ssize_t at = 0; at < count; at++) state = (state ^ bytes[at]) * 16777619u;
    return state;
}

static PyObject *fnv1a(PyObject *module, PyObject *data) {
    Py_buffer view;
    if (PyObject_GetBuffer(data, &view, PyBUF_SIMPLE) < 0) return NULL;
    uint32_t result = hash(view.buf, view.len);
    PyBuffer_Release(&view);
    return PyLong_FromUnsignedLong(result);
}

static PyMethodDef methods[] = {{"fnv1a", fnv1a, METH_O, "The 32-bit FNV-1a hash."}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_native", NULL, 0, methods};

PyMODINIT_FUNC PyInit__native(void) { return PyModule_Create(&definition); }
