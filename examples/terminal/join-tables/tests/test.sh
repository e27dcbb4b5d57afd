#!/bin/bash
passes() {
  [ -f /app/teams.txt ] && [ "$(cat /app/teams.txt)" = $'maps,13\nsearch,10\nbilling,3' ]
}
if passes; then echo 1; else echo 0; fi >/logs/verifier/reward.txt
