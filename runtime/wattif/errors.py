"""The errors that reach users as a message rather than a traceback."""


class WattifError(Exception):
    """Something that the user can act on went wrong. Commands print it and exit 1."""


class InputError(WattifError):
    """A file, flag or object is wrong. The message names the place and the cause; commands exit 2."""


class PluginError(WattifError):
    """A plugin raised, or answered in the wrong shape."""

    def __init__(self, plugin: str, cause: str) -> None:
        super().__init__(plugin, cause)
        self.plugin = plugin
        self.cause = cause

    def __str__(self) -> str:
        return f"plugin {self.plugin}: {self.cause}"
