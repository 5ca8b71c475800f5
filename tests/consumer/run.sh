#!/usr/bin/env bash
# Builds and runs the crate in this folder from outside the checkout: once depending on tch-xpu by
# git URL, and once on the output of `cargo package`. Then documents it and those packages with no
# toolchain. Run it inside the environment.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=scripts/common.sh
source "$here/../../scripts/common.sh"

# A fixed folder lets cargo and ccache reuse what they built.
work=$cache/consumer
mkdir -p "$work"
exec 9>"$work/lock"
flock 9
rm -rf "$work"/{repository,crate,moved}
export CARGO_TARGET_DIR=$work/target
lock=${TCH_XPU_MIRROR:-$root}/Cargo.lock
tch=$(sed -n '/^name = "tch"$/{n;s/version = "\(.*\)"/\1/p}' "$lock")

# write_crate SOURCE [PATCHES]: SOURCE is where our crates come from.
write_crate() {
  rm -rf "$work/crate"
  mkdir -p "$work/crate"
  cp -r "$here"/{build.rs,src,kernels} "$lock" "$work/crate"
  cat >"$work/crate/Cargo.toml" <<TOML
[package]
name = "consumer"
edition = "2024"

[dependencies]
tch = "$tch"
tch-xpu = { $1 }
tch-xpu-ops = { $1, default-features = false, features = ["arange", "aten"] }

[build-dependencies]
tch-xpu-build = { $1 }

[profile.dev]
debug = false

[workspace]
${2:-}
TOML
}

# check LABEL SOURCE [PATCHES]
check() {
  write_crate "${@:2}"
  (cd "$work/crate" && cargo build --quiet)
  # Moved, with its sources gone and nothing in its environment.
  mv "$CARGO_TARGET_DIR/debug/consumer" "$work/moved"
  rm -rf "$work/crate"
  local output
  output=$(cd / && env -i "$work/moved")
  [[ $output == $'[0.0, 1.0, 4.0, 9.0, 16.0, 25.0, 36.0, 49.0]\n[0, 1, 8, 27]' ]] ||
    die "$1: it printed $output"
  echo "consumer by $1 ... ok"
}

# Under a hook or `git rebase --exec`, these would turn the commands below on the real repository.
# shellcheck disable=SC2046
unset $(git rev-parse --local-env-vars)

# The files as they are now, committed or not. Fixed dates keep the commit's id while they stay so.
mkdir "$work/repository"
(cd "$root" && git ls-files -z --cached --others --exclude-standard |
  tar --null --ignore-failed-read -cT -) | tar -xC "$work/repository"
cd "$work/repository"
git init --quiet
git add --all
GIT_AUTHOR_DATE='@0 +0000' GIT_COMMITTER_DATE='@0 +0000' git -c commit.gpgsign=false \
  -c user.name=test -c user.email=test@example.invalid commit --quiet --no-verify --message snapshot
url=$(python3 -c 'import pathlib; print(pathlib.Path.cwd().as_uri())')
check "git URL" "git = \"$url\""

crates=(tch-xpu{,-abi,-aten,-build,-cli,-executor,-macros,-ops})
# Without a commit's id in it, a package stays the same until its own files change.
rm -rf .git "$CARGO_TARGET_DIR/package"
cargo package --quiet --no-verify "${crates[@]/#/--package=}"
patches='[patch.crates-io]'
for crate in "${crates[@]}"; do
  folder=$work/packages/$crate archive=("$CARGO_TARGET_DIR/package/$crate"-[0-9]*.crate)
  if ! cmp --quiet "${archive[0]}" "$folder.crate"; then
    rm -rf "$folder"{,.crate}
    mkdir -p "$folder"
    # --touch: packages have a fixed date, which cargo would take for "unchanged".
    tar -xf "${archive[0]}" -C "$folder" --strip-components=1 --touch
    cp "${archive[0]}" "$folder.crate"
  fi
  for licence in LICENSE-{APACHE,MIT}; do cmp "$folder/$licence" "$root/$licence"; done
  [[ $crate == *-cli ]] || patches+=$'\n'"$crate = { path = \"../packages/$crate\" }"
done
check "cargo package" 'version = "*"' "$patches"

# As on docs.rs, with no variable or cache that leads to a toolchain. In the folder above, DOCS_RS
# would have the C++ compiled again by the next run.
unequipped() {
  local cargo=${TCH_XPU_CARGO:-$(command -v cargo)}
  env -u LIBTORCH -u LD_LIBRARY_PATH -u TCH_XPU_SYCL -u CXX PATH="${cargo%/*}:/usr/bin:/bin" DOCS_RS=1 \
    TCH_XPU_CACHE="$work/absent" TCH_XPU_ICPX="$work/absent" CARGO_TARGET_DIR="$work/docs" "$cargo" "$@"
}
write_crate 'version = "*"' "$patches"
cd "$work/crate"
sed -i 's/features = \["arange"/features = ["general", "transformer"/' Cargo.toml
rm -rf "$work/docs/doc"
unequipped doc --quiet --no-deps --features=tch/doc-only --package={consumer,tch-xpu{,-aten,-ops}}
grep -q 'method.square' "$work/docs/doc/consumer/struct.Squares.html" || die "a kernel has no documentation"
ls "$work"/docs/doc/tch_xpu{,_aten,_ops}/index.html >/dev/null
echo "documentation with no toolchain ... ok"

# Nothing above depends on the command's package.
cp "$lock" "$work/packages/tch-xpu-cli"
grep -E '^\[|-(abi|build|executor) ' <<<"${patches//..\/packages/packages}" >patches.toml
unequipped check --quiet --manifest-path "$work/packages/tch-xpu-cli/Cargo.toml" --config patches.toml
echo "the command's package ... ok"
