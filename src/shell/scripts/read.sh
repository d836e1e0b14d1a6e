# Reads $dir/$name. It follows files.sh.
# shellcheck shell=sh disable=SC2154,SC2046,SC2012

get() { # LIMIT WITH_VERSION
  enter
  must_be_plain
  [ -e "$file" ] || exit 70
  [ -r "$file" ] || exit 73
  set -f -- "$1" "$2" $(ls -dn "$file" | { read -r _ _ _ _ size _; echo "$size"; })
  [ "$3" -le "$1" ] || exit 74
  if [ "$2" ]; then printf '%s ' "$3" && version "$file"; else echo "$3"; fi
  cat "$file"
}
