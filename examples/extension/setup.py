"""Build it with `python setup.py build_ext --inplace`."""

from setuptools import Extension, setup

import shmtrace

checksum = Extension("checksum", ["checksum.c", "threads.cpp"], include_dirs=[shmtrace.get_include()])
setup(name="checksum", py_modules=[], ext_modules=[checksum])
