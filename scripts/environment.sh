# shellcheck shell=bash disable=SC2154 # root, cache and target_dir come from common.sh
# Creates what is missing of the toolchain, and puts this shell inside it.

require_host_tools() {
  [[ $(uname -sm) == 'Linux x86_64' ]] ||
    die "./x needs x86-64 Linux. Elsewhere, install oneAPI and PyTorch and use cargo."
  command -v cargo >/dev/null || die "cargo is not on PATH. Install Rust, for example with rustup."
  command -v g++ >/dev/null || die "g++ is not on PATH. Install your system's g++ package."
}

enter_conda_environment() {
  prefix=$cache/env-$(digest "$root/environment.yml")
  if [[ ! -e $prefix/.complete ]]; then
    local create
    if command -v micromamba >/dev/null; then
      create=(micromamba create --yes --override-channels --channel conda-forge)
    elif command -v mamba >/dev/null; then
      create=(env CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true mamba env create)
    elif command -v conda >/dev/null; then
      create=(env CONDA_ALWAYS_YES=true conda env create)
    else
      die "none of micromamba, mamba and conda is on PATH. Install one of them: it brings icpx" \
        "and libtorch from conda-forge. With your own oneAPI and PyTorch, use cargo without ./x."
    fi
    say "creating the conda-forge environment (4 GB, once) in $prefix"
    once "$prefix" "${create[@]}" --prefix "$prefix" --file "$root/environment.yml" ||
      die "the environment could not be created. Run ./x again to retry."
  fi
  export TCH_XPU_CACHE=$cache LIBTORCH=$prefix PATH=$prefix/bin:$PATH
  export LD_LIBRARY_PATH=$prefix/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  export CXX=${CXX:-ccache g++} CCACHE_DIR=${CCACHE_DIR:-$cache/ccache}
  # These would send torch-sys to another libtorch.
  unset LIBTORCH_USE_PYTORCH LIBTORCH_INCLUDE LIBTORCH_LIB
}

provide_ocloc() {
  command -v ocloc >/dev/null && return
  local dir
  dir=$cache/ocloc-$(digest "$root/scripts/unpack-ocloc.sh")
  if once "$dir" env -u LD_LIBRARY_PATH "$root/scripts/unpack-ocloc.sh" "$dir"; then
    PATH=$dir/bin:$PATH
  else
    unavailable "ocloc is not installed, and no private one could be unpacked" \
      "Kernels are NOT compiled to GPU machine code. Install Intel's ocloc to get that"
  fi
}

enter_environment() {
  require_host_tools
  enter_conda_environment
  provide_ocloc
}
