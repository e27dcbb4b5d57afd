#!/bin/bash
cd "$(mktemp -d)" && tar -xf /app/backup.tar.gz && tar -xf inner.tar && cp vault/code.txt /app/
