#!/bin/bash
passes() {
  [ -f /app/count.txt ] && [ "$(cat /app/count.txt)" = '7' ]
}
if passes; then echo 1; else echo 0; fi >/logs/verifier/reward.txt
