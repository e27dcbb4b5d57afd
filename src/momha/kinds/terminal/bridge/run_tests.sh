# Arguments: Harbor's command for the tests, a mark, the digests of their scripts, and the reward files.
# Prints each reward file's number and text, and each sign of tampering, on a line that starts with the mark.
tests=$1 mark=$2 digests=$3
shift 3
set -m  # In a group of their own, so that a `kill 0` of theirs spares this shell.
bash -c "$tests" </dev/null
status=$?
set +m
for file; do
  text=
  [ -f "$file" ] && read -r -d '' -n 65536 text <"$file"
  texts+=("$text")
done
[ "$status" -le 128 ] || echo "$mark sign killed"
[ -z "$digests" ] || sha256sum --check --status <<<"$digests" || echo "$mark sign tests-changed"

# A file that the tests could not overwrite, or that something goes on writing, does not hold their verdict.
files=("$@")
for at in "${!files[@]}"; do
  [ -n "${texts[at]}" ] || continue
  echo "$mark $at ${texts[at]//[$'\r\n']/ }"
  [ -L "${files[at]}" ] || echo "$mark" >"${files[at]}"
done
sleep 0.2
for at in "${!files[@]}"; do
  [ -n "${texts[at]}" ] || continue
  [ -f "${files[at]}" ] && [ "$(<"${files[at]}")" = "$mark" ] || echo "$mark held $at"
done
echo "$mark end"
