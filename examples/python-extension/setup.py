from setuptools import Extension, setup

setup(
    name="checksum",
    packages=["checksum"],
    ext_modules=[Extension("checksum._native", ["checksum/_native.c"])],
)
