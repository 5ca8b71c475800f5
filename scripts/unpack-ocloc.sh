#!/usr/bin/env bash
# unpack-ocloc.sh DIR: unpacks Debian's GPU compiler as DIR/bin/ocloc.
#
# Only Debian testing has an ocloc that knows Battlemage and Panther Lake. It needs that suite's
# glibc, so it runs through the loader unpacked beside it.
set -euo pipefail
# shellcheck source=scripts/debian.sh
source "$(dirname "$0")/debian.sh"
dir=$1

echo "x: unpacking a private ocloc (260 MB) in $dir"
for suite in testing sid; do
  rm -rf "$dir/apt"
  private_apt_init "$dir/apt" deb "$suite" &&
    private_apt install --download-only --no-install-recommends intel-ocloc libigc2 libigdfcl2 &&
    break
  [[ $suite != sid ]] || exit 1
done
for package in "$dir"/apt/archives/*.deb; do dpkg -x "$package" "$dir/root"; done
rm -rf "$dir/apt"

mkdir -p "$dir/bin"
programs=("$dir"/root/usr/bin/ocloc*)
ln -sr "${programs[-1]}" "$dir/ocloc"
cat >"$dir/bin/ocloc" <<'WRAPPER'
#!/bin/sh
dir=$(dirname "$(readlink -f "$0")")/..
lib=$dir/root/usr/lib/x86_64-linux-gnu
exec "$lib/ld-linux-x86-64.so.2" --library-path "$lib" "$dir/ocloc" "$@"
WRAPPER
chmod +x "$dir/bin/ocloc"
"$dir/bin/ocloc" ids ptl-h
