#!/bin/bash
set -e
cd /app/data
for name in $(ls); do
  lines=$(wc -l <$name)
  echo "$name: $lines"
done >/app/report.txt
