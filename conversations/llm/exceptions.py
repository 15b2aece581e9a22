from conversations.exceptions import CompassError


class ModelError(CompassError):
    """A model call returned no usable result. The message is safe to log: it quotes no request or response text."""

    status = 503

    def __init__(self, message: str, *, retryable: bool = True, retry_after: float = 0, output: str = "") -> None:
        super().__init__(message)
        self.retryable = retryable
        self.retry_after = retry_after
        # The model's invalid output, for display to a user. Never log it.
        self.output = output


class OutageError(ModelError):
    """The provider is unavailable, whatever the request. `is_suspended` means that the circuit breaker is open."""

    def __init__(
        self, message: str, *, retryable: bool = True, retry_after: float = 0, is_suspended: bool = False
    ) -> None:
        super().__init__(message, retryable=retryable, retry_after=retry_after)
        self.is_suspended = is_suspended


class SpendingCapError(OutageError):
    """A timer waits for the cap's reset. For any other caller, a retry is futile."""

    def __init__(self, cap: float) -> None:
        super().__init__(f"the daily spending cap of ${cap:g} is reached", retryable=False)


class ModelTimeoutError(OutageError):
    def __init__(self) -> None:
        super().__init__("the model did not answer in time")


class RejectedOutputError(ModelError):
    """The output failed the caller's checks, and so did its repair. A further paid call is unlikely to pass."""

    def __init__(self) -> None:
        super().__init__("the model's answer failed its checks twice", retryable=False)
