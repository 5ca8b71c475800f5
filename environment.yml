# Everything ./x needs besides Rust and g++. Changing this file creates a new environment.
name: tch-xpu
channels:
  - conda-forge
  - nodefaults
dependencies:
  # icpx, libsycl and the OpenCL CPU device. PyTorch 2.10's XPU wheel uses the same runtime.
  - dpcpp_impl_linux-64=2025.3.2
  # The libtorch of tch 0.23.
  - pytorch=2.10.0=cpu_generic*
  - python=3.12
  - numpy
  - pip
  - level-zero
  # torch-sys takes minutes to compile, and each target folder would do it again.
  - ccache
  - clang-format=22
  - ruff=0.16
  - mypy=1.20
  # mypy reads its types, for our plugin.
  - pytest
  - shellcheck=0.11
