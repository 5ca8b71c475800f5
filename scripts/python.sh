# shellcheck shell=bash disable=SC2154,SC2034 # it shares variables with common.sh and ./x
# Makes the package tch_xpu importable, and provides what its tests need.

# Builds the command and the extension, and puts this shell's PATH and PYTHONPATH on them.
#
# The extension is optimised, since `tch-xpu wheel` copies it into wheels. Each stack builds its own,
# in its own folder. The rest of the package is links, so a change to its Python source counts at once.
provide_package() {
  local built=$target_dir/command package=$target_dir/python/tch_xpu quiet=--quiet
  local extension=$package/_runtime/_native${release:+.2026}.abi3.so
  [[ -e $extension ]] || { quiet= && say "building the command and tch_xpu (minutes, once)"; }
  mkdir -p "$package"/{bin,_runtime}
  (
    flock 9
    cd "$root" || exit
    # Unoptimised, these two take a second for each wheel.
    cargo build --locked ${quiet:+"$quiet"} --package tch-xpu-cli --target-dir "$built" \
      --config=profile.dev.package.{miniz_oxide,sha2}.opt-level=2
    # Wheels hold it, so its panics and assertions name no folder of this machine.
    CARGO_ENCODED_RUSTFLAGS=$(printf -- '--remap-path-prefix=%s=.\x1f' "$HOME" "${CARGO_HOME:-$HOME}" "$root")--remap-path-prefix=$built=. \
      CXXFLAGS=-DNDEBUG PYO3_NO_PYTHON=1 PYO3_BUILD_EXTENSION_MODULE=1 cargo build --locked ${quiet:+"$quiet"} \
      --release --package tch-xpu-python --target-dir "$built$release"
    find "$package" -xtype l -delete
    ln -sf "$root"/python/tch_xpu/{*.py,py.typed} "$package"
    ln -sf "$root"/python/tch_xpu/_runtime/*.{py,pyi} "$package/_runtime"
    ln -f "$built$release/release/libtch_xpu_native.so" "$extension"
    local licenses=$package/_runtime/LICENSES.txt gather=crates/cli/src/wheel/licenses.py
    [[ $licenses -nt Cargo.lock && $licenses -nt $gather ]] || python -I "$gather" python "$licenses"
    ln -sf "$built/debug/tch-xpu" "$package/bin"
  ) 9>"$package.lock"
  export PATH=$built/debug:$PATH PYTHONPATH=$target_dir/python${PYTHONPATH:+:$PYTHONPATH}
  export TCH_XPU_PYTHON_PACKAGE=$package
}

# Puts pytest, maturin, variantlib and the wheel checkers on PATH, with their `python`.
provide_python_tools() {
  local dir
  dir=$cache/python-$(digest <(echo "$torch_prefix") "$root/python/tests/requirements.txt")
  once "$dir" "$root/scripts/python-tools.sh" "$torch_prefix" "$dir" ||
    die "the tools of the Python tests could not be installed. Run ./x again to retry."
  PATH=$dir/bin:$PATH
}

provide_build_systems() {
  ! { command -v cmake && command -v ninja; } >/dev/null || return 0
  provide_conda_prefix "$cache/cmake" "CMake and ninja" cmake ninja
  PATH=$PATH:$cache/cmake/bin
}

provide_gdb() {
  ! command -v gdb >/dev/null || return 0
  provide_conda_prefix "$cache/gdb" gdb gdb
  PATH=$PATH:$cache/gdb/bin
}
