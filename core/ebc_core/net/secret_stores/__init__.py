"""The stores of secrets, one module each. A new one also gets a row in `secret_urls`.

A reader is given a reference and `ask`, and returns the secret's bytes. It is called again, until
the timeout, for as long as it raises Transient. Its errors never quote a store's reply.
"""
