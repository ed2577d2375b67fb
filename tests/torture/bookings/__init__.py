"""The booking example under the faults, with messages lost, repeated and late; then the books must agree."""

from .checker import audit
from .run import BOOKING_FAULTS, Plan, Report, torture_bookings

__all__ = ["BOOKING_FAULTS", "Plan", "Report", "audit", "torture_bookings"]
