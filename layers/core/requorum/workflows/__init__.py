"""What the functions do: observe, plan, apply."""
