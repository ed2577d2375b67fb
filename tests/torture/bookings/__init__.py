"""The booking example under the faults, with messages lost, repeated and late; then the books must agree."""

from .checker import audit
from .run import Plan, Report, torture_bookings

__all__ = ["Plan", "Report", "audit", "torture_bookings"]
