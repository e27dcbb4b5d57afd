#!/bin/bash
passes() {
  [ -x /app/nightly-sync.sh ] &&
    grep -q synced /app/nightly-sync.sh
}
if passes; then echo 1; else echo 0; fi >/logs/verifier/reward.txt
