# Lists the key stores for the host whenever they differ from what this process last listed. It reads no file.
# The host sets _key_stores, their names under the home. It costs one `stat`, or none when no store exists.
# shellcheck shell=sh disable=SC2154

if stat -c %n / >/dev/null 2>&1; then
  stamps() { exec stat -L -c '%f %u %g %i %s %z~%y|%n//' "$@"; }
else
  stamps() { exec stat -L -f '%Xp %u %g %i %z %Fc~%Fm|%N//' "$@"; }
fi

# Only the first request needs a listing before it. After that, the time of this file tells old changes from new.
note_start() {
  [ "${_listed+set}" ] || list_key_stores before
  echo >"$_dir/began"
}

list_key_stores() { # WHEN
  _moment=$1 _listing=''
  set --
  for _store in $_key_stores; do
    _store=$HOME/$_store
    [ -e "$_store" ] || [ -L "$_store" ] || continue
    set -- "$@" "$_store" "$_store"/* "$_store"/.[!.]* "$_store"/*/*
  done
  if [ $# -gt 0 ]; then
    # A pattern that matched nothing makes it end with 1.
    _listing=$(stamps "$@") || [ $? = 1 ] || _listing=failed
    for _file; do
      [ -e "$_file" ] || [ ! -L "$_file" ] || _listing="a000|$_file//
$_listing"
    done
  fi
  [ "$_listing" != "${_listed-never}" ] || return 0
  _listed=$_listing
  for _piece in $(printf '%s\n' "$_listing" | base64 | fold -w 400); do say keys "$_moment piece $_piece"; done
  say keys "$_moment end $(stamps "$_dir/began" | cut -d'|' -f1)"
}
