"""A real ledger that people with separate homes use through the command."""

PASSWORD = "correct horse"  # Of every key that `Commands.real_ledger` makes.


class Office:
    """A real ledger, whose treasury's key is in the default home."""

    def __init__(self, commands):
        commands.real_ledger()
        self._commands, self._node = commands, commands.start("--data ledger")
        self.run, self.url = commands.wallet, self._node.url
        self.treasury = self.run("key address treasury").out.strip()

    def key(self, name):
        """Makes a key in a home of the same name, and returns its address."""
        return self.run(f"key new {name} --home {name} --json").json["address"]

    def signers(self):
        return self.run(f"signers show {self.treasury} --json").json["keys"]

    def approve_and_submit(self, file, *names):
        for name in names:
            self.run(f"approve {file} --with {name} --home {name} --yes")
        return self.run(f"submit {file}")

    def back_up(self):
        self._commands.node("backup copy --data ledger")

    def restore(self, *homes):
        self._node.kill()
        self._commands.start("--data copy --promote", self._node.listen)
        return [self.run(f"audit --accept --home {at}") for at in (*homes, "home")][-1]
