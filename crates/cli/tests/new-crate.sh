#!/usr/bin/env bash
# Runs `tch-xpu new` outside the checkout, in a path with spaces and accents, and then the new
# crate's test, benchmark and formatter; gathers its program, and embeds its library anew.
# Run it through ./x run.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../../scripts/common.sh"

# Sharing the folder of tests/consumer saves another build of tch.
work=$cache/consumer
mkdir -p "$work"
exec 9>"$work/lock"
flock 9
crate="$work/mes projets à essayer/demo"
rm -rf "$crate"

tch-xpu new "$crate"
cd "$crate"
# This tests the template, not the day's releases of other crates.
cp "${TCH_XPU_MIRROR:-$root}/Cargo.lock" .
export CARGO_TARGET_DIR=$work/target
cargo fmt --check
clang-format --style="file:$root/.clang-format" --dry-run --Werror kernels/scale.cpp

# The toolchain of `tch-xpu setup` is found with nothing sourced, as by an editor's cargo. CXX stays,
# or tch would be compiled again. The 2026 stack and a libtorch of the caller's need their variables.
bare=(env)
if [[ $LIBTORCH == "$cache"/env-* ]]; then
  path=$(tr : '\n' <<<"$PATH" | grep -vF -e "$cache/env-" -e "$cache/ocloc-" | paste -sd:)
  bare+=(-u LIBTORCH -u LD_LIBRARY_PATH "PATH=$path")
fi
# As a test, a benchmark runs each case once.
"${bare[@]}" cargo test --quiet --all-targets | tee "$work/new.log"
grep -q '^test result: ok. 1 passed' "$work/new.log" || die "the new crate's test did not run"
[[ $(grep -c '^Success' "$work/new.log") == 2 ]] || die "the new crate's benchmark did not run"

# prints_triples COMMAND...
prints_triples() {
  local output
  output=$("$@")
  [[ $output == *'[3.0, 6.0, 9.0, 12.0]' ]] || die "$* printed $output"
}

# Other tests use the cache, so it stays in place, and the loader says what it took from where.
shipped=$(mktemp -d)
trap 'rm -rf "$shipped"' EXIT
"${bare[@]}" tch-xpu dist "$CARGO_TARGET_DIR/debug/demo" -o "$shipped/first"
folder=$shipped/first
for name in déplacé "with a space"; do
  mv "$folder" "$shipped/$name"
  folder=$shipped/$name
  prints_triples env -i -C / TMPDIR="$shipped" LD_DEBUG=libs LD_DEBUG_OUTPUT="$folder/log" "$folder/bin/demo"
  loaded=$(sed -n 's/.*calling init: //p' "$folder"/log.* && rm "$folder"/log.*)
  [[ $loaded == *"$folder/"*libsycl.so* ]] || die "the gathered libsycl was not loaded: $loaded"
  ! grep -F "$cache/" <<<"$loaded" || die "those came from the cache"
done

library=$("${bare[@]}" cargo build --quiet --message-format=json |
  sed -n 's/.*"TCH_XPU_LIBRARY_DEMO","\([^"]*\)".*/\1/p')
cp "$library" prebuilt.so
rm -r kernels
cat >build.rs <<'RUST'
fn main() {
    let mut kernels = tch_xpu_build::Kernels::new("demo");
    kernels.env("TCH_XPU_ICPX", "/absent").prebuilt("prebuilt.so").compile();
}
RUST
prints_triples "${bare[@]}" cargo run --quiet

sed -i 's/factor: f32/factor: f64/' src/lib.rs
! "${bare[@]}" cargo build --quiet 2>"$work/new.log" || die "a signature that the C++ contradicts was built"
grep -q 'factor: f32' "$work/new.log" || die "$(cat "$work/new.log")"
echo "crate from tch-xpu new ... ok"
