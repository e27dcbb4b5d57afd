"""One gateway, with cache, retries, ledger and budget, before every model."""
