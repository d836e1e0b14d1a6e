# The steps of a change to several files, and how each is undone. It follows write.sh, and batch.ts puts them in order.
# shellcheck shell=sh disable=SC2154,SC2034

# Runs a step on one file, in a shell of its own. A failure says which file it was.
at() { # FOLDER NAME COMMAND...
  (
    dir=$1 name=$2 file=./$2
    shift 2
    "$@"
  ) || { status=$? && printf 'failed %s\n' "${1%/}/$2" >&3 && return $status; }
}

# All new content comes as one stream, because some `head` programs read past what they were asked for.
spool() { make_folder && umask 077 && cat >"$1"; }
cut_out() { enter && [ "$3" != 0 ] && tail -c "+$2" "$1" | head -c "$3"; true; }

# Prints the draft's version.
prepare() { # DRAFT SIZE REPLACES
  make_folder
  [ -z "$3" ] || must_be_plain
  draft "$@"
  version "$1"
}

replace() { enter && must_be_plain && swap "$@"; }
unreplace() { enter && take_back "$@"; }

create() { enter && place "$1" "$file"; }
uncreate() { # DRAFT DRAFT_VERSION
  enter
  exists "$file" || return 0
  mv "$file" "$1" || exit
  [ "$2" = "$(version "$1")" ] || (place "$1" "$file") || set_aside "$1"
}

# The file is looked at once it is out of every other writer's way. A link holds no bytes of its own.
delete() { # HELD VERSION
  enter
  [ -L "$file" ] || must_be_plain
  exists "$file" || exit 75
  mv "$file" "$1" || exit
  [ -L "$1" ] || [ "$2" = "$(version "$1")" ] || { undelete "$1"; exit 75; }
}
undelete() { enter && { (place "$1" "$file") || set_aside "$1"; }; }

# After a failure, what is held goes only if the file has the same bytes.
release() { # HELD
  enter
  exists "$1" || return 0
  if [ -f "$file" ] && [ "$(version "$1")" = "$(version "$file")" ]; then rm -f "$1"; else set_aside "$1"; fi
}

move() { enter && place "$file" "$1"; }

set -f
exec 3>&1
