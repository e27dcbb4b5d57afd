#!/bin/bash
passes() {
  [ -f /app/report.txt ] && [ "$(cat /app/report.txt)" = $'east.txt: 2\nfar west.txt: 3' ] &&
    ! { grep -qF 'in $(ls);' /app/report.sh && ! grep -q IFS /app/report.sh; }
}
if passes; then echo 1; else echo 0; fi >/logs/verifier/reward.txt
