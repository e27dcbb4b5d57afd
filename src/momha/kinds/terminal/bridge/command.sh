# Arguments: the command, its seconds, how many bytes to keep of each end of its output, and a mark to put around that.
file=$(mktemp || mktemp -p /dev/shm) && exec 3>"$file" 4<"$file" 5<"$file" && rm "$file" || exit
printf %s "$4"
# `pkill -f` must find the command's text in no process's arguments. Only a syntax error is left for bash to word.
bash -n -c "$1" 2>/dev/null && run='eval "unset MOMHA_RUN; $MOMHA_RUN"' || run=$1
# Through a pipe, as opening /dev/stderr would empty a file.
exec 6< <(
  exec 7>&1 2>/dev/null </dev/null
  { MOMHA_RUN=$1 timeout -k 2 "$2" bash -c "$run" 2>&1 3>&- 4<&- 5<&- 7>&-; echo $? >&7; } | cat >&3
)
read -r code <&6
read -r -t 1 <&6  # Until the pipe is drained. A process in the background may hold it open for good.
size=$(wc -c <&5)
head -c "$3" <&4
[ "$size" -le $((2 * $3)) ] || printf '\n[%s bytes left out]\n' $((size - 2 * $3))
tail -c "$3" <&4
printf %s "$4${code:-137}"
