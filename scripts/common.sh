# shellcheck shell=bash
# Shared by ./x and its steps: the cache folder, messages, and crash-safe set-up steps.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${TCH_XPU_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tch-xpu}
[[ $cache == /* ]] || cache=$PWD/$cache
target_dir=${CARGO_TARGET_DIR:-$root/target}
[[ $target_dir == /* ]] || target_dir=$PWD/$target_dir

say() { printf 'x: %s\n' "$*" >&2; }

die() {
  say "error: $*"
  exit 1
}

# unavailable WHAT CONSEQUENCE: an optional part cannot be had. Never quiet; fatal in CI.
unavailable() {
  [[ ${CI:-} != true ]] || die "$1. With CI=true that is a failure."
  local rule='!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!'
  printf '%s\n!! %s.\n!! %s.\n%s\n' "$rule" "$1" "$2" "$rule" >&2
}

# digest FILE...: a short name for these files' contents.
digest() { cat "$@" | sha256sum | cut -c1-12; }

# once DIR COMMAND...: has COMMAND fill DIR, unless an earlier call finished doing so.
#
# Conda prefixes cannot be moved, so DIR is filled in place under a lock and stamped last; what an
# interrupted run left is deleted first. COMMAND should be a program, not a shell function: callers
# test the result, and bash ignores `set -e` inside a function whose result is tested.
once() {
  local dir=$1
  shift
  [[ ! -e $dir/.complete ]] || return 0
  mkdir -p "$(dirname "$dir")" || return
  (
    if ! flock --nonblock 9; then
      say "waiting for another set-up of $dir"
      flock 9 || exit
    fi
    [[ -e $dir/.complete ]] || { rm -rf "$dir" && "$@" </dev/null >&2 && touch "$dir/.complete"; }
  ) 9>"$dir.lock"
}

# Prints the path of a program that creates conda environments, or fails.
find_conda() { command -v micromamba || command -v mamba || command -v conda; }
