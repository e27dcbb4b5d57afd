#!/bin/bash
chmod +x /app/nightly-sync.sh
