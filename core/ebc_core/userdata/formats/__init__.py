"""The languages of user data. Each takes bytes, and gives settings."""
