#!/bin/bash
sed -i 's/$(ls)/*/; s/<$name/<"$name"/' /app/report.sh && bash /app/report.sh
