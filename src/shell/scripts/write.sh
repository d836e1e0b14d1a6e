# Changes $dir/$name. It follows files.sh. docs/shell-protocol.md says how no other writer's bytes are lost.
# shellcheck shell=sh disable=SC2154,SC2046,SC2012,SC3013

# Mode, owner and group, without the mark for extended attributes.
identity() {
  set -- $(ls -dn "$1")
  echo "${1%[.@]} $3 $4"
}

exists() { [ -e "$1" ] || [ -L "$1" ]; }

make_folder() {
  [ -d "$dir" ] || mkdir -p "$dir" || exit
  enter
}

# Locks the folder on descriptor 9. The system frees the lock when its owner ends, however it ends.
try_lock() { if command -v flock; then flock -n 9; else perl -e 'exit !flock STDIN, 6' <&9; fi; }

# Goes on without the lock where there is none, or where another program holds it for its own ends.
in_turn() { # FOLDER COMMAND...
  folder=$1 tries=0
  shift
  [ -r "$folder" ] || { "$@"; return; }
  {
    while try_lock >/dev/null 2>&1; [ $? = 1 ] && [ $((tries += 1)) -le 100 ]; do sleep 0.05; done
    "$@"
  } 9<"$folder"
}

# Makes the draft $1 of the size $2 from stdin. With $3 it takes after the file, if there is one.
draft() {
  if [ "$3" ] && [ -e "$file" ]; then
    # A rename needs no permission on the file, and must not get round its mode.
    [ -w "$file" ] || { true >>"$file"; exit 73; }
    # The first form, which only GNU has, saves copying content that is about to go.
    cp -p --attributes-only "$file" "$1" 2>/dev/null || cp -p "$file" "$1" || [ -f "$1" ] || exit
  fi
  # A small file has its end before the host could send one. For a large one, cat is much the faster.
  if [ "$2" = 0 ]; then true; elif [ "$2" -le 1048576 ]; then head -c "$2"; else cat; fi >"$1" || exit
  [ $(wc -c <"$1") -eq "$2" ] || exit
  [ -z "$3" ] || [ ! -e "$file" ] || [ "$(identity "$file")" = "$(identity "$1")" ] || exit 76
}

# Renames $1 to $2, and never over something.
place() {
  ! exists "$2" || exit 75
  mv -n "$1" "$2"
  ! exists "$1" || { ! exists "$2" || exit 75; exit 1; }
}

# Gives the file a second name, or failing that a copy.
hold() { linked=1 && ln "$file" "$1" 2>/dev/null || { linked='' && cp -p "$file" "$1"; }; }

# Bytes that can have no place under the file's name get one beside it, and the host hears of it.
set_aside() {
  aside=${1#./.}
  aside=$name.${aside%.tmp}
  mv "$1" "./$aside" && printf 'kept %s\n' "$dir/$aside"
}

# Undoes `swap`.
take_back() { # DRAFT HELD DRAFT_VERSION
  hold "$1"
  mv -f "$2" "$file" || set_aside "$2"
  [ ! -e "$1" ] || [ "$3" = "$(version "$1")" ] || set_aside "$1"
}

# Puts a draft in the file's place. The old file stays as HELD, so a save that slips in before the rename is seen there.
swap() { # DRAFT HELD DRAFT_VERSION VERSION
  [ -e "$file" ] || exit 75
  hold "$2" || exit
  [ "$4" = "$(version "$file")" ] || exit 75
  [ -z "$linked" ] || [ "$file" -ef "$2" ] || exit 75
  mv -f "$1" "$file" || exit
  [ "$4" = "$(version "$2")" ] || { take_back "$@"; exit 75; }
}

commit() { # DRAFT HELD VERSION
  trap '' HUP TERM
  case $3 in
    '') mv -f "$1" "$file" || exit; trap - EXIT ;;
    missing) place "$1" "$file"; trap - EXIT ;;
    *) swap "$1" "$2" "$(version "$1")" "$3" ;;
  esac
}

put() { # SIZE DRAFT_NAME HELD_NAME VERSION [MODE]
  make_folder
  must_be_plain
  new=./$2 held=./$3
  [ -z "$5" ] || umask 077
  trap 'rm -f "$new" "$held"' EXIT
  trap 'exit 143' HUP TERM
  set -f
  draft "$new" "$1" 1
  [ -z "$5" ] || [ -e "$file" ] || chmod "$5" "$new" || exit
  in_turn . commit "$new" "$held" "$4"
}

remove() {
  enter
  [ -L "$file" ] || { must_be_plain; [ -e "$file" ] || exit 70; }
  in_turn . rm -f "$file"
}
