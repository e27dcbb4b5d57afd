#!/bin/bash
passes() {
  [ -f /app/code.txt ] && [ "$(cat /app/code.txt)" = 'heron-4417' ]
}
if passes; then echo 1; else echo 0; fi >/logs/verifier/reward.txt
