"""Playing tasks and judging them."""
