# Reads the repositories of a copy. Each function takes the folder that has the `.git`.
# shellcheck shell=sh

stashes=refs/cordon-stashes

ask() { git -c safe.directory='*' -c core.fsmonitor= -c core.hooksPath=/dev/null -c log.showSignature=false --git-dir=.git "$@"; }

# Only the newest stash has a ref. The others are in its log, which a bundle does not carry.
stash_refs() { ask log -g --format="%H $stashes/%H" refs/stash -- 2>/dev/null; }

# Lines of `ID NAME`, and then a NUL. What was fetched from a remote is not the sandbox's work.
refs() {
  (
    cd "$1" && command -v git >/dev/null || exit
    head=$(ask rev-parse -q --verify HEAD) && echo "$head HEAD"
    ask for-each-ref --format='%(objectname) %(refname)' | grep -Ev " (refs/remotes/|$stashes/|refs/stash$)"
    stash_refs
  ) 2>/dev/null
  printf '\0'
}

# Prints a bundle of all that GIVEN does not reach, or nothing if there is no such thing.
bundle() { # FOLDER GIVEN...
  cd "$1" || exit
  shift
  trap 'ask for-each-ref --format="delete %(refname)" "$stashes" | ask update-ref --stdin' EXIT
  stash_refs | while read -r id name; do ask update-ref "$name" "$id" || exit; done || exit
  set -- --ignore-missing HEAD --exclude='refs/remotes/*' --glob='refs/*' --not "$@"
  new=$(ask rev-list --objects --max-count=1 "$@") || exit
  [ -z "$new" ] || ask bundle create - "$@"
}
