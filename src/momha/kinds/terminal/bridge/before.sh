# Prints the time in the kernel's ticks, and the folders in which the agent may leave nothing.
type timeout base64 >/dev/null && read -r stat </proc/$$/stat || exit 1
set -- ${stat##*) }
[ -n "$(ls -A /tests 2>/dev/null)" ] || tests=/tests
echo "${20} /logs/verifier $tests"
