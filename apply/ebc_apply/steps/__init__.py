"""What the early and commands phases share: running programs, and each step only once."""
