"""The only write path. Every source is parsed into `Turn` values, which `service.record_inputs()` stores."""
