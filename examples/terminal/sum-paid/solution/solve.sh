#!/bin/bash
awk -F, '$2 == "paid" { total += $3 } END { print total }' /app/orders.csv >/app/total.txt
