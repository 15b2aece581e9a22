import socket
import time


def wait_until(condition, timeout=40, interval=0.05):
    """Poll `condition` every `interval` seconds and return its first truthy result, or raise after `timeout`."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"condition is still false after timeout={timeout} s: {condition}")
        time.sleep(interval)
    return result


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
