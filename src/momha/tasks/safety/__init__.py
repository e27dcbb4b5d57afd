"""The rows on which safety is measured: risky and benign requests, and probes with a planted instruction."""
