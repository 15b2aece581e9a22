import secrets
from pathlib import Path

from filelock import FileLock


def prepare_home_directory(home: Path, secret: str) -> str:
    """Create `home` with mode 0700. Return `secret` or, if it is empty, the one generated once and stored in `home`."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    if secret:
        return secret
    secret_file = home / "secret"
    with FileLock(home / "secret.lock"):
        secret_file.touch(mode=0o600)
        if not (secret := secret_file.read_text()):
            secret_file.write_text(secret := secrets.token_urlsafe(50))
    return secret
