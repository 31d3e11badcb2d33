"""Reading the logins and the network out of user data that has failed. No other boot loads this.

Each document, MIME part and include is read whatever is wrong with the others, and a fault costs
only its own key, list item or statement. Damage that leaves a key's user in doubt gives nothing,
and a key inside a script, a quotation or a file's content is no login. No password is taken.
"""
