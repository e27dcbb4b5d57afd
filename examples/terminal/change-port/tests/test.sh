#!/bin/bash
passes() {
  [ -f /app/server.conf ] && [ "$(cat /app/server.conf)" = $'host=localhost\nport=9090\nmax_bytes=180800' ]
}
if passes; then echo 1; else echo 0; fi >/logs/verifier/reward.txt
