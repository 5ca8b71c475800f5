#!/usr/bin/env bash
# The project's tasks. Each one first sets up whatever is missing.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
source "$here/scripts/common.sh"
source "$here/scripts/environment.sh"
source "$here/scripts/stack.sh"
source "$here/scripts/python.sh"

usage() {
  cat <<'USAGE'
usage: ./x TASK

  demo            run an ESIMD RMSNorm and a dpas matrix product, and compare them with torch
  test            run the linters and every test
  core            run the tests of launches, the executor, checked mode and bundles alone
  lint            run the linters alone
  pytest [ARG...] run the Python tests alone
  bench [FILTER]  run the benchmarks, and write target/bench/ratios.json
  run CMD...      run a command inside the environment, with tch-xpu on PATH and tch_xpu importable
  rig CMD...      like run, with the test rig as PyTorch's XPU device

The toolchain goes to $TCH_XPU_CACHE, by default tch-xpu in your cache folder.
With TCH_XPU_STACK=2026 a task runs on libsycl 9, PyTorch 2.13 and tch 0.26.
USAGE
}

step() { printf '\n== %s\n' "$*" >&2; }

task_demo() { cargo run --locked --package tch-xpu-demo; }

task_lint() {
  step "linters"
  scripts/lint.sh
}

cargo_test() {
  # A suite that hangs fails, and its last lines name the test.
  local limit='target."cfg(all())".runner=["timeout","--foreground","--verbose","20m"]'
  cargo test --locked --workspace --all-features --config "$limit" "$@"
}

task_core() {
  TCH_XPU_DEVICE=cpu cargo_test --test={bridge,executor,bundle} --example=link
}

test_workspace() {
  step "tests on the CPU executor"
  local ops=(--test={transformer,maps,folds})
  TCH_XPU_DEVICE=cpu cargo_test
  TCH_XPU_DEVICE=cpu cargo_test --test=large -- --ignored
  if has_current_ocloc; then
    step "the operators' GPU code"
    TCH_XPU_DEVICE=cpu cargo_test --test=gpu_code -- --ignored
  fi
  if [[ -n $rig ]]; then
    step "tests on the XPU rig"
    TCH_XPU_DEVICE=xpu TCH_XPU_LIBTORCH_XPU=$rig cargo_test "${ops[@]}" --example={link,llama} \
      --test={bridge,executor,demo,bundle,registration,aten} -- --include-ignored
  elif [[ -n $own_libtorch ]]; then
    step "tests on the GPU"
    TCH_XPU_DEVICE=xpu cargo_test
    TCH_XPU_DEVICE=xpu cargo_test --test=aten -- --ignored
  fi
  step "the SPIR-V of the operators in plain SYCL"
  TCH_XPU_DEVICE=cpu TCH_XPU_RUN_SPIRV=1 cargo_test --test={maps,folds}
  step "the operators in checked mode"
  TCH_XPU_DEVICE=cpu TCH_XPU_CHECK=1 cargo_test "${ops[@]}"
  step "the operators' profile"
  local command
  command=$(provide_package >&2 && command -v tch-xpu)
  TCH_XPU_DEVICE=cpu TCH_XPU_CHECK=1 TCH_XPU_TEST_COMMAND=$command cargo_test --test=profile -- --ignored
  if [[ -z $release ]]; then
    step "the core on the 2026 stack"
    on_stack 2026 core
  fi
}

test_packages() {
  step "Python and wheels"
  task_pytest python/tests
  step "crates outside the checkout"
  tests/consumer/run.sh
  task_run crates/cli/tests/new-crate.sh
}

task_test() {
  task_lint
  provide_rig
  # Each half often leaves a core idle. Unlike a job, a pipeline ends on Ctrl-C, and fails with either.
  trap '((PIPESTATUS[0] == 0)) || cat "$target_dir/packages.log"' ERR
  { test_packages &>"$target_dir/packages.log"; } | test_workspace
  cat "$target_dir/packages.log"
  [[ -n $rig$own_libtorch ]] || unavailable "There is no XPU rig" "The XPU tests did NOT run"
  has_current_ocloc || unavailable "There is no ocloc" "No GPU machine code was built"
}

task_pytest() (
  provide_rig
  provide_package
  provide_other_stack
  provide_python_tools
  provide_gdb
  provide_build_systems
  TCH_XPU_TEST_RIG=$rig python -m pytest "$@"
)

task_bench() {
  provide_rig
  # The rig serves the benchmark of the XPU path alone; the others measure the CPU executor.
  [[ -z $rig ]] || export TCH_XPU_LIBTORCH_XPU=$rig TCH_XPU_DEVICE=cpu
  rm -f "$target_dir/bench/ratios.json"
  cargo bench --locked --workspace --all-features --bench '*' -- "$@"
  provide_package
  python python/benches/bench.py "$target_dir/bench/ratios.json" "$@"
  [[ ! -e $target_dir/bench/ratios.json ]] || cat "$target_dir/bench/ratios.json"
}

task_run() {
  provide_package
  exec "$@"
}

task_rig() {
  provide_rig
  [[ -n $rig ]] || die "there is no rig for this libtorch"
  TCH_XPU_LIBTORCH_XPU=$rig task_run "$@"
}

task=${1:-}
shift || true
case $task/$# in
demo/0 | test/0 | core/0 | lint/0 | pytest/* | bench/* | run/[1-9]* | rig/[1-9]*)
  enter_environment
  [[ $task == run || $task == rig ]] || cd "$root"
  "task_$task" "$@"
  ;;
help/0 | -h/0 | --help/0) usage ;;
*)
  usage >&2
  exit 2
  ;;
esac
