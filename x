#!/usr/bin/env bash
# The project's tasks. Each one first sets up whatever is missing.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=scripts/common.sh
source "$here/scripts/common.sh"
# shellcheck source=scripts/environment.sh
source "$here/scripts/environment.sh"
enter_environment
shift
exec "$@"
