"""Small pieces that every layer above the kit uses."""
