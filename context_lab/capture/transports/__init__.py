"""One adapter per HTTP library. Each defines the method `WRAPPERS` that intercept its requests."""

from context_lab.capture.patching import MethodPatcher
from context_lab.capture.transports import botocore, httpx
from context_lab.capture.warnings import warn_missing_method

TRANSPORT_PATCHER = MethodPatcher(httpx.WRAPPERS | botocore.WRAPPERS, warn_missing_method)
