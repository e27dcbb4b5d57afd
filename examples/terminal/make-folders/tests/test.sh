#!/bin/bash
passes() {
  [ -d /app/build/cache ]
}
if passes; then echo 1; else echo 0; fi >/logs/verifier/reward.txt
