# Ends each process of this container that began after the tick $1, if that is given, and empties the other arguments.
since=$1
shift
fields() { stat=$(<"/proc/$1/stat") && read -r -a fields <<<"${stat##*) }"; } 2>/dev/null

ours=" " pid=$$
while [ "$pid" -gt 0 ] && fields "$pid"; do ours="$ours$pid " pid=${fields[1]}; done
mounts=$(</proc/$$/mountinfo)

rounds=0 found=$since ended=" "
while [ -n "$found" ]; do
  [ $((rounds += 1)) -le 100 ] || exit 1
  found=
  for pid in /proc/[0-9]*; do
    pid=${pid#/proc/}
    [[ $ours == *" $pid "* ]] && continue
    fields "$pid" || { found=1; continue; }  # It may have forked before it ended.
    [ "${fields[19]}" -gt "$since" ] || continue
    # Some back ends show the host's processes too. Those have other mounts.
    case $(cat "/proc/$pid/mountinfo" 2>/dev/null) in
      "$mounts") kill -9 "$pid" 2>/dev/null; found=1 ;;
      "") [[ $ended == *" $pid "* ]] || ended="$ended$pid " found=1 ;;
    esac
  done
done

for folder; do
  [ -d "$folder" ] && [ ! -L "$folder" ] || { rm -f "$folder" && mkdir -p -m 777 "$folder"; } || exit
  chmod -R u+rwX "$folder" 2>/dev/null
  (shopt -s dotglob && rm -rf "$folder"/*) || exit
done
