"""The Ray back end: harnesses, scorers and local models on a cluster's nodes. Ray loads only when it is used."""
