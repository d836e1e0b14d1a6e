# What read.sh and write.sh share. They act on $dir/$name, a path that the policy has seen with its links resolved.
# files.ts reads the statuses.
# shellcheck shell=sh disable=SC2154,SC2046,SC2012

export LC_ALL=C
file=./$name

# From here on the folder is pinned, so a link put in since the policy looked cannot lead elsewhere.
enter() {
  if ! cd -P "$dir" 2>/dev/null; then
    while [ "$dir" ] && [ ! -e "$dir" ]; do dir=${dir%/*}; done
    if [ -d "${dir:-/}" ] && [ ! -x "${dir:-/}" ]; then exit 73; fi
    exit 70
  fi
  [ "$PWD" = "$dir" ] || exit 75
}

must_be_plain() {
  [ ! -L "$file" ] || { [ -e "$file" ] || exit 77; exit 75; }
  [ ! -d "$file" ] || exit 71
  [ -f "$file" ] || [ ! -e "$file" ] || exit 72
}

version() { if [ -e "$1" ]; then { cksum 2>/dev/null || md5sum; } <"$1"; else echo missing; fi; }
