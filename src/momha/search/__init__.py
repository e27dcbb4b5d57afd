"""The search: a `Study` asks for candidates, evaluates them within a budget, and tests the best."""
