"""What can go wrong. The process can go on after each of them."""


class Error(Exception):
    """Any failure of tch-xpu."""


class ArgumentError(Error, TypeError, ValueError):
    """A launch was refused, and nothing ran."""

    def __init__(
        self, kernel: str, argument: str | None, wanted: str, found: str
    ) -> None:
        super().__init__(kernel, argument, wanted, found)
        self.kernel, self.argument = kernel, argument
        self.wanted, self.found = wanted, found

    def __str__(self) -> str:
        argument = f", argument `{self.argument}`" if self.argument else ""
        subject = f"kernel `{self.kernel}`{argument}"
        return f"{subject}: wanted {self.wanted}, found {self.found}"


class SignatureError(Error, ValueError):
    """A signature's text is invalid."""


class BuildError(Error, RuntimeError):
    """Kernels could not be built. It has the compiler's own message."""


class LoadError(Error, ImportError):
    """A library, a kernel in it, or the SYCL runtime could not be loaded."""


class DeviceError(Error, RuntimeError):
    """A device is missing, or PyTorch or SYCL refused an operation on one."""


class KernelError(Error, RuntimeError):
    """A dispatcher threw or returned a failure. Its outputs may be partly written."""


Lines = list[tuple[str, int]]


class Fault(KernelError):
    """Checked mode found a fault of this `kind`, in or near the tensor `argument`.

    It happened `count` times at `lines`, and a race's other side is at `other_lines`.
    `more` has the launch's further faults.
    """

    def __init__(
        self,
        message: str,
        kind: str,
        argument: str | None,
        facts: tuple[int, Lines, Lines, int | None],
        more: list["Fault"],
    ) -> None:
        super().__init__(message, kind, argument, facts, more)
        self.kind, self.argument, self.more = kind, argument, more
        self.count, self.lines, self.other_lines, self.seed = facts

    def __str__(self) -> str:
        return str(self.args[0])


class Sampled(Error):
    """Checked mode found no fault in a sample of the groups. No output is valid."""
