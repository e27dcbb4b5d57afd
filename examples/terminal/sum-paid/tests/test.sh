#!/bin/bash
passes() {
  [ -f /app/total.txt ] && [ "$(cat /app/total.txt)" = '362' ]
}
if passes; then echo 1; else echo 0; fi >/logs/verifier/reward.txt
