"""How long work tells its caller that it is getting on."""

from collections.abc import Mapping


class Reporter:
    """Does nothing. The daemon and the command line override what they need."""

    def alive(self) -> None:
        """Work is advancing."""

    def waiting(self) -> None:
        """The cycle waits for the remote or for another process. Raise here to give up."""

    def arriving(self, staged: Mapping[str, str]) -> None:
        """A pull is about to write these paths, each first to a file of the given name."""

    def progress(self, text: str) -> None:
        """One line about a long step."""

    def transferring(self, text: str, seconds: float) -> None:
        """One of git's progress lines, so long after the first of its fetch or push."""
        self.progress(text)

    def advance(self, text: str) -> None:
        self.alive()
        self.progress(text)
