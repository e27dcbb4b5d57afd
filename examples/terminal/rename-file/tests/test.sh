#!/bin/bash
passes() {
  [ ! -e /app/draft.txt ] &&
    [ -f /app/final.txt ] && [ "$(cat /app/final.txt)" = 'The ferry leaves at nine.' ]
}
if passes; then echo 1; else echo 0; fi >/logs/verifier/reward.txt
