"""A running `ebc-cluster watch`, whose restart-command says what it was told."""

from support.node import wait_for


class Watching:
    def __init__(self, server, then="true"):
        self._restarts, self._log = server.write("/restarts", ""), server.write("/watch.log", "")
        told = f'echo "$EBC_REASON,$EBC_OLD_ADDRESS,$EBC_NEW_ADDRESS" >>{self._restarts}'
        server.configure(restart_command=["sh", "-c", f"{told}; {then}"])
        with open(self._log, "a") as log:
            self.process = server.start(
                *server.prefix, "ebc-cluster", "watch", "--log-level=debug", stderr=log
            )

    def __enter__(self):
        self.wait_for_log("watching")
        return self

    def __exit__(self, *_):
        with self.process:
            self.process.terminate()
        assert "Traceback" not in self.log() and "CANARY" not in self.log(), self.log()

    def log(self):
        return self._log.read_text()

    def wait_for_log(self, text, count=1):
        wait_for(lambda: self.log().count(text) >= count or self.process.poll() is not None, 60)
        assert text in self.log(), self.log()

    def restarts(self, count=0):
        """The reason, the old address and the new of each, once there are `count`."""
        wait_for(lambda: self._restarts.read_text().count("\n") >= count, 60)
        return [line.split(",") for line in self._restarts.read_text().splitlines()]
