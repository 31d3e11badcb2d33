"""Reading the logins and the network out of user data that has failed. No other boot loads this."""
