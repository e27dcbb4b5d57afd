# Arguments: the command, its seconds, and how many bytes to keep of each end of its output.
# The output goes to a file, as a process in the background would hold a pipe open.
file=$(mktemp) && exec 3>"$file" 4<"$file" 5<"$file" && rm "$file" || exit
timeout -k 2 "$2" bash -c "$1" </dev/null >&3 2>&3 3>&- 4<&- 5<&-
code=$?
size=$(wc -c <&5)
head -c "$3" <&4
[ "$size" -le $((2 * $3)) ] || printf '\n[%s bytes left out]\n' $((size - 2 * $3))
tail -c "$3" <&4
exit $code
