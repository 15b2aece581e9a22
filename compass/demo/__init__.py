"""The data that the `demo` command loads. It is invented, and goes through the same code as real traffic."""
