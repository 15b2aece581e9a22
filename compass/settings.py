"""Every setting comes from the environment and has a safe default. docs/settings.md lists them."""

from datetime import timedelta
from pathlib import Path
from ssl import CERT_REQUIRED
from typing import Any
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from django.templatetags.static import static
from environ import Env
from platformdirs import user_data_dir
from pydantic import NonNegativeInt

from compass.environment import (
    NonNegativeNumber,
    PositiveCount,
    PositiveSeconds,
    read_list,
    read_string,
    read_typed_value,
    reject_setting,
)
from compass.home import prepare_home_directory

PACKAGE_DIR = Path(__file__).resolve().parent

COMPASS_HOME = Path(read_string("COMPASS_HOME") or user_data_dir("compass")).expanduser().resolve()
SECRET_KEY = prepare_home_directory(COMPASS_HOME, read_string("COMPASS_SECRET_KEY"))
REDIS_URL = read_string("REDIS_URL")
if REDIS_URL and urlsplit(REDIS_URL).scheme not in ("redis", "rediss", "redis+socket"):
    reject_setting("REDIS_URL", "must start with redis://, rediss:// or redis+socket://")

COMPASS_ANTHROPIC_API_KEY = read_string("COMPASS_ANTHROPIC_API_KEY")
COMPASS_ANTHROPIC_BASE_URL = read_string("COMPASS_ANTHROPIC_BASE_URL", "https://api.anthropic.com")
COMPASS_MODEL = read_string("COMPASS_MODEL", "claude-sonnet-5-6")
COMPASS_MODEL_TIMEOUT_SECONDS = read_typed_value("COMPASS_MODEL_TIMEOUT_SECONDS", PositiveSeconds, 60.0)
COMPASS_DAILY_SPEND_CAP = read_typed_value("COMPASS_DAILY_SPEND_CAP", NonNegativeNumber, 50.0)
# Dollars per million input and output tokens.
COMPASS_PRICES = {
    "claude-sonnet-5-6": [2, 10],
    "claude-sonnet-5-5": [2, 10],
    "claude-opus-5-5": [4, 20],
    "claude-opus-5": [5, 25],
    "claude-fable-5-1": [10, 50],
    **read_typed_value("COMPASS_PRICES", dict[str, tuple[NonNegativeNumber, NonNegativeNumber]], dict[str, Any]()),
}

COMPASS_DEBOUNCE_SECONDS = read_typed_value("COMPASS_DEBOUNCE_SECONDS", NonNegativeNumber, 10.0)
COMPASS_DEBOUNCE_MAX_SECONDS = read_typed_value("COMPASS_DEBOUNCE_MAX_SECONDS", NonNegativeNumber, 60.0)
COMPASS_RETRY_SECONDS = read_typed_value("COMPASS_RETRY_SECONDS", NonNegativeNumber, 30.0)
COMPASS_LEASE_SECONDS = read_typed_value("COMPASS_LEASE_SECONDS", PositiveSeconds, 15.0)
COMPASS_WORKER_THREADS = read_typed_value("COMPASS_WORKER_THREADS", PositiveCount, 32)
COMPASS_RUNS_PER_WORKER = 4
COMPASS_ASSISTANT = "compass.assistant.pipeline.handle_request"
COMPASS_CHAT_PER_MINUTE = read_typed_value("COMPASS_CHAT_PER_MINUTE", PositiveCount, 3000)
COMPASS_SHUTDOWN_SECONDS = read_typed_value("COMPASS_SHUTDOWN_SECONDS", NonNegativeNumber, 25.0)

COMPASS_STALLED_SECONDS = read_typed_value("COMPASS_STALLED_SECONDS", PositiveSeconds, 300.0)
COMPASS_ALERT_WEBHOOK_URL = read_string("COMPASS_ALERT_WEBHOOK_URL")
COMPASS_ALERT_WEBHOOK_SECRET = read_string("COMPASS_ALERT_WEBHOOK_SECRET")
COMPASS_ALERT_EMAILS = read_list("COMPASS_ALERT_EMAILS")
vars().update(Env.email_url_config(read_string("COMPASS_EMAIL_URL", "smtp://localhost:25")))
DEFAULT_FROM_EMAIL = read_string("COMPASS_EMAIL_FROM", "compass@localhost")
EMAIL_TIMEOUT = 10

DEBUG = False
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]", *read_list("COMPASS_ALLOWED_HOSTS")]
# The public base URL. An https URL implies a reverse proxy that terminates TLS.
COMPASS_URL = read_string("COMPASS_URL").rstrip("/")
if COMPASS_URL:
    public_url = urlsplit(COMPASS_URL)
    if public_url.scheme not in ("http", "https") or not public_url.hostname or public_url.path:
        reject_setting("COMPASS_URL", "must be http:// or https:// and a host, with no path")
    ALLOWED_HOSTS.append(public_url.hostname)
    CSRF_TRUSTED_ORIGINS = [COMPASS_URL]
    if public_url.scheme == "https":
        SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
        SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
        SECURE_SSL_HOST = public_url.netloc
        SECURE_REDIRECT_EXEMPT = ["^healthz$", "^metrics$"]
        # HSTS preload lists require a max-age of one year, so the default does not qualify a host for them.
        SECURE_HSTS_SECONDS = read_typed_value("COMPASS_HSTS_SECONDS", NonNegativeInt, 180 * 24 * 3600)
        SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
CORS_ALLOWED_ORIGINS = read_list("COMPASS_CORS_ORIGINS")
CORS_URLS_REGEX = r"^/api/"
DATA_UPLOAD_MAX_MEMORY_SIZE = 64 * 2**20
ROOT_URLCONF = "compass.urls"
LOGIN_URL = "admin:login"
LOGIN_REDIRECT_URL = "admin:index"
# Browsers share cookies between the ports of one host, where the agent's own Django site may also run.
SESSION_COOKIE_NAME = "compass_session"
TIME_ZONE = str(read_typed_value("COMPASS_TIME_ZONE", ZoneInfo, "UTC"))
USE_I18N = False
FORMAT_MODULE_PATH = "compass.formats"
FILTERS_EMPTY_CHOICE_LABEL = "Any"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]

INSTALLED_APPS = [
    "compass",
    "compass.assistant",
    "evaluation",
    "rationale",
    "conversations",
    "unfold",
    # Skips autodiscovery, which `urls.py` runs instead, so that commands start without importing admin modules.
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "corsheaders",
    "django_filters",
    "drf_spectacular",
    "rest_framework",
]

MIDDLEWARE = [
    "compass.middleware.ApiResponseMiddleware",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "corsheaders.middleware.CorsMiddleware",
    "compass.middleware.RequestPolicyMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]

# Both are in process memory. They are separate so that page figures cannot evict the counters of rate limits.
CACHES = {
    "default": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache"},
    "figures": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache", "LOCATION": "figures"},
}

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # The first path applies in a wheel, the second in a checkout.
        "DIRS": [PACKAGE_DIR / "templates", PACKAGE_DIR.parent / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True

database: dict[str, Any] = {"ENGINE": "django.db.backends.sqlite3", "NAME": COMPASS_HOME / "compass.sqlite3"}
if read_string("DATABASE_URL"):
    if urlsplit(read_string("DATABASE_URL")).scheme not in ("postgres", "postgresql", "sqlite"):
        reject_setting("DATABASE_URL", "must start with postgres://, postgresql:// or sqlite://")
    database = Env.db_url_config(read_string("DATABASE_URL"))
if database["ENGINE"].endswith("sqlite3"):
    database["ENGINE"] = "conversations.db.sqlite3"
    database["CONN_MAX_AGE"] = 600
    database["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 20,
        "init_command": "PRAGMA secure_delete=ON; PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL",
    }
else:
    pool_options = {
        "min_size": 1,
        "max_size": read_typed_value("COMPASS_DATABASE_CONNECTIONS", PositiveCount, 16),
        "timeout": 10,
    }
    # The pool backs off exponentially, so a long `reconnect_timeout` would delay recovery after an outage.
    database["OPTIONS"] = {
        "connect_timeout": 5,
        "pool": pool_options | {"reconnect_timeout": 3},
        **database.get("OPTIONS", {}),
    }
DATABASES = {"default": {**database, "CONN_HEALTH_CHECKS": True}}

CELERY_BROKER_URL = REDIS_URL or "memory://localhost"
CELERY_BROKER_TRANSPORT_OPTIONS = (
    # Without a prefix, every Celery app on one Redis database shares the record of unacknowledged tasks.
    {"socket_timeout": 1, "socket_connect_timeout": 1, "max_retries": 0, "global_keyprefix": "compass:"}
    if REDIS_URL
    else {"polling_interval": 0.05}
)
# Kombu would otherwise accept any certificate.
CELERY_BROKER_USE_SSL = {"ssl_cert_reqs": CERT_REQUIRED} if REDIS_URL.startswith("rediss:") else False
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_TASK_PUBLISH_RETRY = False
CELERY_TASK_IGNORE_RESULT = True
# Each queue has its own thread pool, so that bulk work never occupies a thread of live work.
COMPASS_LIVE_QUEUE, COMPASS_BULK_QUEUE = "live", "bulk"
CELERY_TASK_DEFAULT_QUEUE = COMPASS_LIVE_QUEUE
CELERY_TASK_ROUTES = {"execute_run": {"queue": COMPASS_BULK_QUEUE}, "run_periodic_job": {"queue": COMPASS_BULK_QUEUE}}
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
# Unbounded, which is safe because a message is only a wake-up. A bounded prefetch stalls a blocking consumer, which
# acknowledges only between polls. On Redis it leaks: a reconnect drops countdown messages without acknowledging them.
CELERY_WORKER_PREFETCH_MULTIPLIER = 0

# Name: (scope, interval, function). `conversations.scheduler.periodic` defines the scopes.
# The name of a `cluster` job is stored in `JobRun.name`, so renaming one needs a migration.
COMPASS_PERIODIC_JOBS: dict[str, tuple[str, timedelta, str]] = {
    "check_connection_pool": ("process", timedelta(seconds=5), "conversations.db.concurrency.check_connection_pool"),
    "store_counters": ("process", timedelta(seconds=5), "conversations.counters.flush_counters"),
    "store_key_usage": ("process", timedelta(seconds=5), "conversations.auth.api_keys.flush_key_usage"),
    "deliver_alerts": ("process", timedelta(seconds=5), "compass.operations.alerts.delivery.deliver_due_alerts"),
    "check_worker": (
        "process",
        timedelta(seconds=5),
        "compass.operations.alerts.conditions.check_worker_after_startup",
    ),
    "poll_overdue_timers": ("worker", timedelta(seconds=1), "conversations.scheduler.timers.poll_overdue_timers"),
    "poll_model_outage": ("worker", timedelta(seconds=1), "conversations.llm.circuit_breaker.poll_model_outage"),
    "enqueue_cluster_jobs": ("worker", timedelta(seconds=1), "conversations.scheduler.periodic.enqueue_cluster_jobs"),
    "complete_waiting_spans": ("cluster", timedelta(seconds=5), "conversations.ingestion.spans.complete_waiting_spans"),
    "enqueue_waiting_runs": ("cluster", timedelta(seconds=5), "evaluation.runs.services.enqueue_waiting_runs"),
    "check_spending": ("cluster", timedelta(minutes=1), "compass.operations.alerts.conditions.update_spending_alert"),
    "check_quality": ("cluster", timedelta(minutes=5), "compass.operations.alerts.conditions.update_quality_alerts"),
    "check_coverage": ("cluster", timedelta(days=1), "compass.operations.alerts.conditions.update_coverage_alerts"),
    "delete_abandoned_writes": (
        "cluster",
        timedelta(minutes=10),
        "evaluation.authoring.staging.delete_abandoned_writes",
    ),
    "finish_erasures": ("cluster", timedelta(hours=1), "conversations.privacy.scrubbing.finish_erasures"),
    "expire_late_evidence": (
        "cluster",
        timedelta(hours=1),
        "conversations.scheduler.late_evidence.delete_expired_late_evidence",
    ),
    "apply_retention": ("cluster", timedelta(hours=1), "evaluation.erasure.retention.apply_retention"),
}

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "conversations.auth.authentication.ApiKeyAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["conversations.auth.authentication.HasScope"],
    "DEFAULT_THROTTLE_CLASSES": ["conversations.auth.authentication.ChatRateThrottle"],
    "DEFAULT_PARSER_CLASSES": ["conversations.api.json.JsonParser"],
    "DEFAULT_RENDERER_CLASSES": ["conversations.api.json.JsonRenderer"],
    "DEFAULT_PAGINATION_CLASS": "conversations.api.pagination.CompassCursorPagination",
    "DEFAULT_FILTER_BACKENDS": ["conversations.api.filter_backends.LazyFilterBackend"],
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    # DRF's OPTIONS metadata needs serializers. CORS preflight requests are handled by middleware.
    "DEFAULT_METADATA_CLASS": None,
    "EXCEPTION_HANDLER": "conversations.api.errors.handle_api_exception",
    "COERCE_BIGINT_TO_STRING": True,
    "TEST_REQUEST_DEFAULT_FORMAT": "json",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Compass",
    "VERSION": "1",
    # Pydantic emits the JSON Schema dialect of OpenAPI 3.1.
    "OAS_VERSION": "3.1.0",
    "POSTPROCESSING_HOOKS": ["conversations.api.openapi.add_error_responses"],
    "SERVE_PERMISSIONS": ["conversations.auth.authentication.HasScope"],
    "SERVE_INCLUDE_SCHEMA": False,
    "COMPONENT_SPLIT_REQUEST": True,
}

UNFOLD = {
    "SITE_TITLE": "Compass",
    "SITE_HEADER": "Compass",
    "SITE_SYMBOL": "explore",
    "SITE_URL": None,
    "LOGIN": {"form": "conversations.auth.login.ThrottledSignInForm"},
    "SITE_FAVICONS": [{"rel": "icon", "href": lambda request: static("compass/icon.svg")}],
    "STYLES": [lambda request: static("compass/compass.css")],
    "SIDEBAR": {"navigation": "compass.navigation.build_sidebar"},
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"redacting": {"()": "compass.logging.RedactingFormatter"}},
    "handlers": {
        "stderr": {"class": "logging.StreamHandler", "formatter": "redacting"},
        "null": {"class": "logging.NullHandler"},
    },
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "WARNING"},
        "waitress.queue": {"level": "ERROR"},
        # With ANTHROPIC_LOG=debug in the environment, the SDK would log whole requests.
        "anthropic": {"handlers": ["null"], "propagate": False},
    },
}
