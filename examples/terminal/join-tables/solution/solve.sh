#!/bin/bash
awk -F, 'FNR == 1 { next } NR == FNR { team[$1] = $2; next } { sum[team[$2]] += $1 }
  END { for (name in sum) print name "," sum[name] }' /app/people.csv /app/shifts.csv | sort -t, -k2,2nr >/app/teams.txt
