#!/bin/bash
passes() {
  [ -z "$(find /app -name '*.tmp')" ] &&
    [ -f /app/notes.txt ] && [ "$(cat /app/notes.txt)" = 'keep' ] &&
    [ -f /app/old/tmp.txt ] && [ "$(cat /app/old/tmp.txt)" = 'keep' ]
}
if passes; then echo 1; else echo 0; fi >/logs/verifier/reward.txt
