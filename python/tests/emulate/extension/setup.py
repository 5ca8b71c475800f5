from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, SyclExtension

setup(
    name="doubling",
    version="1.0",
    ext_modules=[SyclExtension("doubling", ["twice.sycl", "module.cpp"])],
    cmdclass={"build_ext": BuildExtension},
)
