import secrets

from django.contrib.auth.models import User

from conversations.db.transactions import open_write_transaction

ADMIN_USERNAME = "admin"


def ensure_initial_admin() -> str:
    """Create a superuser with a generated password if no user exists. Return the sign-in instructions to print."""
    with open_write_transaction("first admin"):
        users = list(User.objects.all()[:2])
        user = users[0] if users else User(username=ADMIN_USERNAME, is_staff=True, is_superuser=True)
        if users:
            return f"Sign in as before. Forgot the password? Run: compass changepassword {user.username}"
        user.set_password(password := secrets.token_urlsafe(12))
        user.save()
    return f"Username: {ADMIN_USERNAME}\nPassword: {password}"
