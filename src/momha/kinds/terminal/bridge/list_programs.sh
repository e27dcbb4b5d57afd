# For each argument that names a program, prints the name, its place on the PATH, the file behind it and that file's digest.
for name; do
  place=$(type -P "$name") && [[ $place == /* && -x $place ]] && names+=("$name") places+=("$place")
done
mapfile -t files < <(readlink -f "${places[@]}")
mapfile -t digests < <(sha256sum "${files[@]}")
[ "${#digests[@]}" = "${#names[@]}" ] || exit 1
for at in "${!names[@]}"; do
  printf '%s\t%s\t%s\t%s\n' "${names[at]}" "${places[at]}" "${files[at]}" "${digests[at]%% *}"
done
