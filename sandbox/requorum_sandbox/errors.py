"""What the sandbox raises."""


class SandboxError(RuntimeError):
    """The sandbox cannot do what was asked. The message says why, and what to do."""


class NotYet(SandboxError):
    """What was asked for is not so at present. A wait tries again."""
