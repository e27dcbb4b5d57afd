#!/bin/bash
passes() {
  [ -f /app/sorted.txt ] && [ "$(cat /app/sorted.txt)" = $'anton\nkofi\nmira\nzoe' ]
}
if passes; then echo 1; else echo 0; fi >/logs/verifier/reward.txt
