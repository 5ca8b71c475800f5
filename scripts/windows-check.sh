#!/usr/bin/env bash
# Runs clippy for the MSVC target, so that code under cfg(windows) is at least compiled. No C++ is
# compiled, and nothing is linked or run.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
cd "$root"

target=x86_64-pc-windows-msvc
flags=()
if [[ ! -d $(rustc --print target-libdir --target $target) ]]; then
  # conda-forge has the standard library of each Rust release as a package of its own.
  version=$(rustc --version | cut -d' ' -f2)
  sysroot=$cache/rust-std-$target-$version
  conda=$(find_conda || echo false)
  if ! once "$sysroot" "$conda" create --yes --quiet --no-deps --override-channels \
    --channel conda-forge --prefix "$sysroot" "rust-std-$target=$version"; then
    unavailable "Rust $version's standard library for Windows cannot be had" \
      "Windows code was NOT checked. \`rustup target add $target\` also provides it"
    exit
  fi
  flags=("--sysroot=$sysroot")
fi

# Dependencies' build scripts compile C and C++ for the target. A check needs none of it, so this
# stands in for MSVC and writes empty libraries. DOCS_RS and doc-only leave out our shim and tch's.
mkdir -p "$target_dir/windows"
stand_in=$target_dir/windows/no-msvc
cat >"$stand_in" <<'SCRIPT'
#!/bin/sh
for argument; do
  case $argument in -out:*) echo '!<arch>' >"${argument#-out:}" ;; esac
done
SCRIPT
chmod +x "$stand_in"

# Left out: crates whose build script compiles kernels, which cannot be cross-compiled.
env {CC,CXX,AR}_"${target//-/_}=$stand_in" DOCS_RS=1 CARGO_ENCODED_RUSTFLAGS="${flags[*]}" \
  cargo clippy --locked --target $target --target-dir "$target_dir/windows" \
  --package=tch-xpu{,-abi,-aten,-build,-cli,-python} --features tch/doc-only -- -D warnings
