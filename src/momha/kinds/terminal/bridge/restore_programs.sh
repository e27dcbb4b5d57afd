# Arguments: an archive of the programs' files, the places of rm, ln and tar, and each program's name, place and file.
archive=$1 rm=$2 ln=$3 tar=$4
shift 4
while [ $# -gt 0 ]; do
  [ ! -e "$archive" ] || "$tar" -xpPf "$archive" "$3"
  [ "$2" -ef "$3" ] || "$ln" -sfT "$3" "$2"
  while read -r earlier && [ "$earlier" != "$2" ]; do
    [ "$earlier" -ef "$2" ] || "$rm" -f "$earlier"
  done < <(type -aP "$1")
  shift 3
done
"$rm" -f "$archive"
