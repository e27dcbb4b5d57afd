#!/bin/bash
find /app -name '*.tmp' -delete
