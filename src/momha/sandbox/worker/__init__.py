"""What runs inside the confined processes. It imports only the standard library and the kit."""
