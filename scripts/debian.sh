# shellcheck shell=bash
# Downloads from another Debian suite with a private apt state. The system stays untouched.

# debian_mirror: the address of the mirror this machine uses; fails on anything but Debian.
debian_mirror() {
  command -v apt-get >/dev/null || return
  local mirror
  # Without release information this also answers before the first `apt-get update`.
  # shellcheck disable=SC2016 # apt's own placeholders
  mirror=$(apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' |
    awk -v suite="$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" \
      '$1 == suite || $1 ~ /^(oldstable|stable|testing|unstable|sid)$/ { print $2; exit }')
  grep -qx 'ID=debian' /etc/os-release && [[ -n $mirror ]] && echo "$mirror"
}

# private_apt_init DIR deb|deb-src SUITE: points private_apt at one suite, with nothing installed.
private_apt_init() {
  local dir=$1 type=$2 suite=$3 mirror
  mirror=$(debian_mirror) || {
    echo "this machine has no Debian mirror" >&2
    return 1
  }
  mkdir -p "$dir"/{lists/partial,archives/partial,empty}
  : >"$dir/status"
  echo "$type [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" \
    >"$dir/sources.list"
  # APT_CONFIG is read before the system's configuration, whose hooks would act on the system's
  # own cache. Its download settings, such as a proxy, still apply.
  {
    echo 'Dir::Etc::Parts "/dev/null"; Dir::Etc::Main "/dev/null";'
    apt-config dump Acquire | grep -iE '^Acquire::https?::' || true
  } >"$dir/apt.conf"
  private_apt_dir=$dir
  private_apt update --error-on=any && return
  # The index of testing expires after a week, so a snapshot or a lagging mirror serves an expired
  # one. An older compiler is fine here, and the signatures are still verified.
  echo "x: trying again, accepting a signed index that is past its expiry date" >&2
  echo 'Acquire::Check-Valid-Until "false";' >>"$dir/apt.conf"
  private_apt update --error-on=any
}

private_apt() {
  local dir=$private_apt_dir
  APT_CONFIG=$dir/apt.conf apt-get -q -y \
    -o "Dir::State::Lists=$dir/lists" -o "Dir::State::Status=$dir/status" \
    -o "Dir::State::extended_states=$dir/extended_states" \
    -o "Dir::Cache=$dir" -o "Dir::Cache::Archives=$dir/archives" \
    -o "Dir::Etc::SourceList=$dir/sources.list" -o "Dir::Etc::SourceParts=$dir/empty" \
    -o "Dir::Etc::Preferences=$dir/status" -o "Dir::Etc::PreferencesParts=$dir/empty" \
    -o Debug::NoLocking=true -o "APT::Sandbox::User=$(id -un)" \
    -o Acquire::Languages=none -o Acquire::Retries=3 "$@"
}
