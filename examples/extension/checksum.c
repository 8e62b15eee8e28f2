/* An extension module in two files, one of C and one of C++, that records spans while it does not hold the GIL. */
#include <Python.h>

#include <shmtrace.h>

uint64_t sum_in_threads(const unsigned char *bytes, size_t size, unsigned threads); /* in threads.cpp */

static PyObject *checksum(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer data;
    unsigned threads;
    if (!PyArg_ParseTuple(args, "y*I", &data, &threads)) return NULL;

    uint64_t sum;
    Py_BEGIN_ALLOW_THREADS
    static shmtrace_name name = SHMTRACE_NAME_IN("operator", "checksum");
    shmtrace_span span;
    shmtrace_begin(&span, &name, 1);
    sum = sum_in_threads(data.buf, (size_t)data.len, threads ? threads : 1);
    shmtrace_end(&span);
    Py_END_ALLOW_THREADS

    PyBuffer_Release(&data);
    return PyLong_FromUnsignedLongLong(sum);
}

static PyMethodDef functions[] = {{"checksum", checksum, METH_VARARGS, "checksum(data, threads)"}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "checksum", .m_methods = functions};

PyMODINIT_FUNC PyInit_checksum(void) { return shmtrace_import() ? NULL : PyModuleDef_Init(&definition); }
