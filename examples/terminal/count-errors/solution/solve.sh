#!/bin/bash
grep -c ERROR /app/gateway-07.txt >/app/count.txt
