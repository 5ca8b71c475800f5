# shellcheck shell=bash disable=SC2154,SC2034 # it shares variables with common.sh and ./x
# Creates what is missing of the toolchain, and puts this shell inside it.
#
# `tch-xpu setup` installs the same two folders from the same files, and a test holds both to that.

require_host_tools() {
  [[ $(uname -sm) == 'Linux x86_64' ]] ||
    die "./x needs x86-64 Linux. Elsewhere, install oneAPI and PyTorch and use cargo."
  command -v cargo >/dev/null || die "cargo is not on PATH. Install Rust, for example with rustup."
  command -v g++ >/dev/null || die "g++ is not on PATH. Install your system's g++ package."
}

# conda-forge has no XPU libtorch. This prints the caller's own, if tch's variables name one.
xpu_libtorch() {
  local dir=${LIBTORCH:-}
  if [[ -n ${LIBTORCH_USE_PYTORCH:-} ]]; then
    dir=$(python3 -c 'import torch; print(torch.__path__[0])') ||
      die "LIBTORCH_USE_PYTORCH is set, but python3 cannot import torch."
  fi
  [[ -z $dir || ! -e $dir/lib/libtorch_xpu.so ]] || realpath "$dir"
}

# provide_conda_prefix DIR WHAT PACKAGE...
provide_conda_prefix() {
  [[ ! -e $1/.complete ]] || return 0
  local conda
  conda=$(find_conda) ||
    die "none of micromamba, mamba and conda is on PATH. Install one of them: it brings icpx" \
      "and libtorch from conda-forge. With your own oneAPI and PyTorch, use cargo without ./x."
  say "installing $2 from conda-forge in $1"
  # The three read an environment file's channels differently, but agree on this command line.
  once "$1" "$conda" create --yes --override-channels --channel conda-forge --prefix "$1" "${@:3}" ||
    die "the environment could not be created. Run ./x again to retry."
}

enter_conda_environment() {
  local packages
  mapfile -t packages < <(sed -n '/^dependencies:/,$s/^  - //p' "$root/environment.yml")
  prefix=$cache/env-$(digest "$root/environment.yml")
  provide_conda_prefix "$prefix" "the toolchain (4 GB)" "${packages[@]}"
  provide_stack
  own_libtorch=$(xpu_libtorch)
  [[ -z $own_libtorch ]] || say "using your XPU libtorch in $own_libtorch"
  export TCH_XPU_CACHE=$cache LIBTORCH=${own_libtorch:-$torch_prefix} PATH=$prefix/bin:$PATH
  local libraries=${own_libtorch:+$own_libtorch/lib:}$torch_prefix/lib${release:+:$sycl_prefix/lib}
  export LD_LIBRARY_PATH=$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  [[ -z $release ]] || enter_2026_stack
  # Under this name ccache runs g++. torch.compile cannot use a CXX of two words.
  local cached_gxx=$prefix/libexec/ccache/g++
  [[ -e $cached_gxx ]] || { mkdir -p "${cached_gxx%/*}" && ln -sf ../../bin/ccache "$cached_gxx"; }
  export CXX=${CXX:-$cached_gxx} CCACHE_DIR=${CCACHE_DIR:-$cache/ccache}
  export MYPY_CACHE_DIR=${MYPY_CACHE_DIR:-$cache/mypy} TORCHINDUCTOR_CACHE_DIR=${TORCHINDUCTOR_CACHE_DIR:-$cache/inductor}
  # These would send torch-sys to another libtorch.
  unset LIBTORCH_USE_PYTORCH LIBTORCH_INCLUDE LIBTORCH_LIB
}

# A distribution's own ocloc may be older than Panther Lake.
has_current_ocloc() { [[ $("${TCH_XPU_OCLOC:-ocloc}" ids ptl-h 2>/dev/null) == *30.0.* ]]; }

provide_ocloc() {
  if has_current_ocloc; then return; fi
  [[ -z ${TCH_XPU_OCLOC:-} ]] || die "TCH_XPU_OCLOC is not an ocloc that knows ptl-h."
  local dir
  dir=$cache/ocloc-$(digest "$root/scripts/unpack-ocloc.sh")
  if once "$dir" env -u LD_LIBRARY_PATH "$root/scripts/unpack-ocloc.sh" "$dir"; then
    PATH=$dir/bin:$PATH
  else
    unavailable "No current ocloc is installed, and no private one could be unpacked" \
      "Kernels are NOT compiled to GPU machine code. Install Intel's ocloc to get that"
  fi
}

enter_environment() {
  mapfile -d '' outer_environment < <(env -0)
  read_stack
  require_host_tools
  enter_conda_environment
  provide_ocloc
}

# Sets `rig` to the rig's libtorch_xpu.so; to nothing if libtorch has its own, or it cannot be had.
provide_rig() {
  rig=
  [[ -z $own_libtorch ]] || return 0
  local dir
  dir=$cache/rig-$(digest <(echo "$torch_prefix $sycl_prefix") "$root"/tests/rig/*.{sh,cpp})
  rig=$dir/libtorch_xpu.so
  once "$dir" env -u LD_LIBRARY_PATH "$root/tests/rig/build.sh" "$torch_prefix" "$sycl_prefix" "$dir" || {
    rig=
    unavailable "The XPU rig could not be built (it needs a Debian mirror)" \
      "PyTorch's streams, events and allocator are NOT tested"
  }
}
