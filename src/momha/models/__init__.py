"""Calling models: the gateway with its cache, retries and budget, and the providers behind it."""
